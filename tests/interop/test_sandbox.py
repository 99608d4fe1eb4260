"""The real filesystem and git servers, fetched by npx and uvx, inside the sandbox with no network."""

import os
import subprocess
import sys

import pytest
from harness import ROOT

pytestmark = [pytest.mark.skipif(sys.platform != "linux", reason="needs Landlock"), pytest.mark.timeout(600)]

CA_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS")


@pytest.fixture
def confined(scratch, ravelin):
    """Makes calls through a sandboxed server, and gives each one's result as text."""
    scratch.env |= {
        name: value for name, value in os.environ.items() if name in CA_VARIABLES or name.lower().endswith("_proxy")
    }
    scratch.env["XDG_CACHE_HOME"] = str(ROOT / ".tools/cache")
    policy = scratch.policy("capabilities: [{ decision: allow }]")

    def session(flags, server, calls):
        command = [ravelin, "stdio", "--policy", policy, *flags, "--", *server]
        seen = scratch.session(
            "python-legacy", command, [{"name": name, "arguments": arguments} for name, arguments in calls]
        )
        return [str(result) for result in seen["results"]]

    return session


def test_the_filesystem_server_is_held_to_the_roots_and_not_its_own_list(scratch, confined):
    docs, work, private = (
        os.path.dirname(scratch.write(f"{name}/note.txt", f"in {name}")) for name in ("docs", "work", "private")
    )
    server = ["npx", "-y", "@modelcontextprotocol/server-filesystem@2026.8.31", docs, work, private]
    read, written, unread, unwritten = confined(
        ["--sandbox-read", docs, "--sandbox-write", work],
        server,
        [
            ("read_text_file", {"path": f"{docs}/note.txt"}),
            ("write_file", {"path": f"{work}/new.txt", "content": "new"}),
            ("read_text_file", {"path": f"{private}/note.txt"}),
            ("write_file", {"path": f"{docs}/new.txt", "content": "new"}),
        ],
    )
    assert "in docs" in read
    assert (scratch.path / "work/new.txt").read_text() == "new", written
    assert "EACCES" in unread and "in private" not in unread
    assert "EACCES" in unwritten and not (scratch.path / "docs/new.txt").exists()


def test_the_git_server_commits_in_its_root(scratch, confined):
    scratch.write("home/.gitconfig", "[user]\nname = Ann\nemail = ann@example.com\n")
    repository = os.path.dirname(scratch.write("repository/note.txt", "one"))
    subprocess.run(["git", "init", "--quiet", repository], check=True)
    where = {"repo_path": repository}
    *_, log = confined(
        ["--sandbox-write", repository],
        ["uvx", "mcp-server-git@2026.10.19", "--repository", repository],
        [
            ("git_add", where | {"files": ["note.txt"]}),
            ("git_commit", where | {"message": "Made inside the sandbox"}),
            ("git_log", where),
        ],
    )
    assert "Made inside the sandbox" in log and "Ann" in log
