"""The official conformance suite: what passes directly must pass through the gateway, with all rules on.

The suite's exit status ignores whole scenarios, and some checks pass on an error result. So each
check is compared, and the audit trail is searched for objections of the content rules.
"""

import json
import sys
from contextlib import ExitStack

import pytest
from harness import FIXTURES, PACKAGES, RAVELIN, Scratch

POLICY = "capabilities: [{ decision: allow }]"
ON_HTTP = [sys.executable, "-m", "mcp_everything_server", "--port", "0", "--log-level", "INFO"]

# Checks that pass directly and cannot apply through a gateway.
NOT_APPLICABLE = {
    # The server cuts its stream in mid-call. The gateway resumes that stream itself, so the client's is
    # never cut, and the suite reports that it had nothing to check.
    "2025-11-25": {"server-sse-polling:server-sse-disconnect-resume"},
    # These call tools that the server does not have, and pass directly on its "unknown tool" result.
    # The gateway refuses a tool that it has not inspected.
    "2026-07-28": {
        "tasks-capability-negotiation:sep-2663-server-rejects-undeclared-client",
        "tasks-dispatch-and-envelope:sep-2663-legacy-task-param-ignored",
        "tasks-dispatch-and-envelope:tasks-immediate-result-shortcut",
        "tasks-dispatch-and-envelope:tasks-result-type-complete-on-non-task-responses",
        "tasks-lifecycle:tasks-sync-tool-call",
    },
}


def checks(scratch, url, revision):
    """Whether each check passed every time that it ran, by `scenario:check`."""
    suite = ["node", str(PACKAGES / "conformance/dist/index.js"), "server", "--url", f"{url}/mcp"]
    scratch.run([*suite, "--requirements", revision, "--timeout", "30000", "-o", "out"])
    passed = {}
    for file in (scratch.path / "out").glob("*/checks.json"):
        # A folder is named server-SCENARIO-TIME.
        scenario = file.parent.name.removeprefix("server-").rsplit("-", 6)[0]
        for check in json.loads(file.read_text()):
            if check["status"] != "INFO":
                name = f"{scenario}:{check['id']}"
                passed[name] = passed.get(name, True) and check["status"] == "SUCCESS"
    return passed


@pytest.fixture(scope="module", params=["2025-11-25", "2026-07-28"])
def revision(request):
    return request.param


@pytest.fixture(scope="module")
def passing_directly(tmp_path_factory, revision):
    with ExitStack() as cleanup:
        scratch = Scratch(tmp_path_factory.mktemp("direct"), cleanup)
        direct = checks(scratch, scratch.listen("server", ON_HTTP), revision)
    return {name for name, passed in direct.items() if passed}


@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_every_check_that_passes_directly_passes_through_the_gateway(scratch, revision, transport, passing_directly):
    upstream = ["--upstream", f"{scratch.listen('server', ON_HTTP)}/mcp"] if transport == "http" else ["--", *FIXTURES]
    url = scratch.serve("--auth", "off", "--policy", scratch.policy(POLICY), *upstream)
    proxied = checks(scratch, url, revision)
    lost = {name for name in passing_directly if not proxied.get(name)}
    print(f"{len(passing_directly) - len(lost)} of {len(passing_directly)} checks pass through the gateway")
    assert len(passing_directly) > 50
    assert lost == NOT_APPLICABLE[revision]
    records = json.loads(scratch.run([RAVELIN, "report", "--format", "json"]))["records"]
    objections = [rule for record in records for rule in record.get("rules", []) if "rule" in rule]
    assert any(record.get("tool") == "test_simple_text" for record in records)
    assert {rule["rule"] for rule in objections} <= {"capability_grant"}, objections
