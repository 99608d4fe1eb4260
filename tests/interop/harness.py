"""Where the installed programs are, and a scratch folder to run them in."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
BUILD = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "debug"
RAVELIN = os.environ.get("RAVELIN", str(BUILD / "ravelin"))
MOCK = str(BUILD / "examples/mock")
PACKAGES = HERE / "node_modules/@modelcontextprotocol"
TOKEN = "the-word-that-lets-tests-in-0123456789"

FILESYSTEM = ["node", str(PACKAGES / "server-filesystem/dist/index.js")]
EVERYTHING = ["node", str(PACKAGES / "server-everything/dist/index.js"), "stdio"]
MEMORY = ["node", str(PACKAGES / "server-memory/dist/index.js")]
GIT = [str(ROOT / ".tools/python/bin/mcp-server-git")]
# The Python SDK's server for the conformance suite, which speaks both eras.
FIXTURES = [sys.executable, "-c", "from mcp_everything_server.server import mcp; mcp.run()"]

CLIENTS = {
    "typescript-1": ["node", str(HERE / "sdk-client.mjs"), "sdk-1"],
    "typescript-legacy": ["node", str(HERE / "sdk-client.mjs"), "legacy"],
    "typescript-modern": ["node", str(HERE / "sdk-client.mjs"), "modern"],
    "python-1": [str(ROOT / ".tools/python-legacy/bin/python"), str(HERE / "sdk_client.py"), "sdk-1"],
    "python-legacy": [sys.executable, str(HERE / "sdk_client.py"), "legacy"],
    "python-modern": [sys.executable, str(HERE / "sdk_client.py"), "modern"],
}


def eventually(what: str, probe: Callable[[], Any]) -> Any:
    deadline = time.monotonic() + 60
    while not (found := probe()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return found


class Scratch:
    """The state, home and working directory of all that one test starts."""

    def __init__(self, path: Path, cleanup: ExitStack) -> None:
        self.path = path
        self.cleanup = cleanup
        (path / "home").mkdir()
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(path / "home"),
            "RAVELIN_HOME": str(path / "state"),
            "RAVELIN_TOKEN": TOKEN,
            "PYTHONPATH": str(ROOT / ".tools/sdk/examples/servers/everything-server"),
        }

    def write(self, name: str, text: str) -> str:
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return str(file)

    def policy(self, lines: str = "") -> str:
        """`default` with these lines, and a budget that a debug build on a busy machine meets."""
        return self.write("policy.yaml", f"extends: default\nbudget_ms: 60000\n{lines}\n")

    def run(self, command: list[str], stdin: str = "") -> str:
        done = subprocess.run(
            command, input=stdin, env=self.env, cwd=self.path, text=True, capture_output=True, check=False
        )
        assert done.returncode == 0, f"{command} exited with {done.returncode}:\n{done.stdout}\n{done.stderr[-6000:]}"
        return done.stdout

    def listen(self, name: str, command: list[str]) -> str:
        """Starts a server that runs until the test ends, and gives the URL that it logs."""
        log = self.path / f"{name}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                command, env=self.env, cwd=self.path, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        self.cleanup.callback(process.wait)
        self.cleanup.callback(process.terminate)

        def url() -> str | None:
            assert process.poll() is None, log.read_text()
            found = re.search(r"(http://127\.0\.0\.1:[1-9]\d*)\D", log.read_text())
            return found and found[1]

        return eventually(f"{name} to listen", url)

    def serve(self, *args: str) -> str:
        return self.listen("serve", [RAVELIN, "serve", "--listen", "127.0.0.1:0", *args])

    def session(
        self, client: str, server: list[str] | str, calls: list[dict[str, Any]], forms: bool = True
    ) -> dict[str, Any]:
        """What an SDK client sees when it lists the tools of a command or a URL and makes `calls`.

        A call has `name` and `arguments`. With `cancel` it is cancelled at its first progress.
        With `forms`, the client offers elicitation and accepts whatever it is asked.
        """
        plan = {"server": server, "env": self.env, "token": TOKEN, "calls": calls, "forms": forms}
        return json.loads(self.run(CLIENTS[client], json.dumps(plan)))
