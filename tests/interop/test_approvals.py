"""A held `write_file` of the real filesystem server, as the official Python client sees it."""

import json
import os
import pty
import subprocess
import sys
from contextlib import asynccontextmanager

import pytest
from harness import FILESYSTEM, RAVELIN, eventually

import mcp
from mcp import types

pytestmark = [pytest.mark.anyio, pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])]


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def note(scratch):
    (scratch.path / "project").mkdir()
    return scratch.path / "project/note.txt"


@asynccontextmanager
async def connect(scratch, note, mode, policy="", answer=None):
    args = ["stdio", "--name", "files", "--policy", scratch.policy(policy), "--", *FILESYSTEM, str(note.parent)]
    server = mcp.StdioServerParameters(command=RAVELIN, args=args, env=scratch.env)

    async def elicit(_context, params):
        assert "write_file" in params.message and str(note) in params.message
        return types.ElicitResult(action="accept", content={"answer": answer})

    async with mcp.Client(server, mode=mode, elicitation_callback=answer and elicit) as client:
        yield client


async def write(client, note):
    """The refusal's data, or None if the call ran."""
    try:
        result = await client.call_tool("write_file", {"path": str(note), "content": "hello"})
    except mcp.MCPError as refusal:
        return refusal.error.data
    assert not result.is_error
    return None


def without_terminal(scratch, *args):
    return subprocess.run(
        [RAVELIN, *args], env=scratch.env, input=b"y\n", capture_output=True, start_new_session=True, check=False
    )


def on_terminal(scratch, *args):
    """Types y on a terminal that is the command's own, and gives its exit status."""
    keyboard, terminal = pty.openpty()
    take_terminal = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    os.write(keyboard, b"y\n")
    try:
        return subprocess.run(
            [sys.executable, "-c", take_terminal, RAVELIN, *args], env=scratch.env, stdin=terminal, check=False
        ).returncode
    finally:
        os.close(keyboard)
        os.close(terminal)


async def test_approved_by_elicitation(scratch, note, mode):
    async with connect(scratch, note, mode, answer="once") as client:
        assert await write(client, note) is None
    assert note.read_text() == "hello"


async def test_denied_by_elicitation(scratch, note, mode):
    async with connect(scratch, note, mode, answer="deny") as client:
        assert (await write(client, note))["code"] == "PERMISSION_DENIED"
    assert not note.exists()


async def test_approved_from_a_terminal_and_not_without_one(scratch, note, mode):
    async with connect(scratch, note, mode) as client:
        request = (await write(client, note))["approval"]
        assert without_terminal(scratch, "approvals", "allow", request).returncode == 5
        assert (await write(client, note))["approval"] == request and not note.exists()
        assert on_terminal(scratch, "approvals", "allow", request) == 0
        assert await write(client, note) is None
        assert (await write(client, note))["approval"] != request
    assert note.read_text() == "hello"


async def test_denied_from_a_shell(scratch, note, mode):
    async with connect(scratch, note, mode) as client:
        assert without_terminal(scratch, "approvals", "deny", (await write(client, note))["approval"]).returncode == 0
        assert (await write(client, note))["code"] == "PERMISSION_DENIED"
    assert not note.exists()


async def test_expired(scratch, note, mode):
    async with connect(scratch, note, mode, policy="approvals: { expire_s: 1 }") as client:
        request = (await write(client, note))["approval"]
        listing = [RAVELIN, "approvals", "list", "--format", "json"]
        eventually("the request to expire", lambda: not json.loads(scratch.run(listing))["pending"])
        assert on_terminal(scratch, "approvals", "allow", request) == 2
        assert (await write(client, note))["approval"] != request
    assert not note.exists()
