"""The conformance suite's client scenarios for authorization, against its own mock servers."""

import re

import pytest
from harness import HERE, PACKAGES, RAVELIN

SUITE = PACKAGES / "conformance"

# Extensions that no revision requires, and that `ravelin login` does not offer.
NOT_APPLICABLE = {
    "auth/client-credentials-jwt": "private_key_jwt",
    "auth/enterprise-managed-authorization": "token exchange with an enterprise's identity provider",
    "auth/wif-jwt-bearer": "the JWT bearer grant",
    "auth/dpop": "DPoP",
    "auth/dpop-nonce": "DPoP",
}


def scenarios():
    yield "auth/2025-03-26-oauth-metadata-backcompat", "2025-03-26"
    yield "auth/2025-03-26-oauth-endpoint-fallback", "2025-03-26"
    for revision in ["2025-11-25", "2026-07-28"]:
        listed = re.findall(r"- (?:scenario: )?(auth/\S+)", (SUITE / f"requirements/{revision}.yaml").read_text())
        yield from ((scenario, revision) for scenario in listed if scenario not in NOT_APPLICABLE)


@pytest.mark.parametrize(("scenario", "revision"), list(scenarios()))
def test_login_and_the_gateway_pass_as_a_client(scratch, scenario, revision):
    scratch.env.update(RAVELIN=RAVELIN, CLIENT=str(HERE / "authorization-client.mjs"))
    suite = ["node", "--import", str(HERE / "authorization-loopback.mjs"), str(SUITE / "dist/index.js"), "client"]
    which = ["--scenario", scenario, "--spec-version", revision, "--force"]
    scratch.run([*suite, "--command", 'node "$CLIENT"', *which, "-o", "out"])
    [checks] = (scratch.path / "out").rglob("checks.json")
    assert set(re.findall(r'"status": "([A-Z]+)"', checks.read_text())) - {"INFO"} == {"SUCCESS"}
