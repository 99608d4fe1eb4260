"""The official SDKs' clients, through the gateway, against the reference servers."""

import json
from pathlib import Path

import pytest
from harness import CLIENTS, EVERYTHING, FILESYSTEM, FIXTURES, GIT, MEMORY, RAVELIN

GRANT_ALL = "capabilities: [{ decision: allow }]"
LEGACY = ["typescript-1", "python-legacy"]
MODERN = ["typescript-modern", "python-modern"]


def call(name, **arguments):
    return {"name": name, "arguments": arguments}


def text(result):
    assert "content" in result and not result.get("isError"), result
    return "\n".join(block.get("text", "") for block in result["content"])


def filesystem(scratch):
    notes = scratch.write("project/notes.txt", "Première ligne\r\nand a second 😀\n")
    folder = str(Path(notes).parent)
    calls = [
        call("read_text_file", path=notes),
        call("list_directory", path=folder),
        call("read_text_file", path=f"{folder}/gone"),
    ]
    return [*FILESYSTEM, folder], calls


def git(scratch):
    repository = str(Path(scratch.write("project/notes.txt", "A line\n")).parent)
    for command in ["init", "add .", "-c user.name=Ada -c user.email=ada@example.com commit -m First"]:
        scratch.run(["git", "-C", repository, *command.split()])
    calls = [call(name, repo_path=repository) for name in ["git_status", "git_log"]]
    return GIT, [*calls, call("git_show", repo_path=repository, revision="HEAD")]


def everything(_scratch):
    return EVERYTHING, [
        call("get-structured-content", location="Chicago"),
        call("get-tiny-image"),
        call("trigger-long-running-operation", duration=0.3, steps=3),
        call("trigger-sampling-request", prompt="Name a colour"),
        call("trigger-elicitation-request"),
        {**call("trigger-long-running-operation", duration=2, steps=20), "cancel": True},
        call("echo", message="after the cancellation"),
    ]


class Tapped:
    """A server behind a script that keeps what it receives."""

    def __init__(self, scratch, server):
        self.log = scratch.path / "received.jsonl"
        self.command = ["sh", scratch.write("tap.sh", f'tee "{self.log}" | "$@"'), *server]

    def received(self):
        """Without the ids, and without the lists that the gateway fetches for itself."""
        messages = [json.loads(line) for line in self.log.read_text().splitlines()]
        for message in messages:
            params = message.get("params", {})
            for holder, key in [(message, "id"), (params, "requestId"), (params.get("_meta", {}), "progressToken")]:
                if key in holder:
                    holder[key] = "some id"
        return [message for message in messages if message.get("method") not in ("tools/list", "server/discover")]


def comparable(seen):
    """A client may handle a result before the last tick that came with it."""
    return {**seen, "progress": seen["progress"][:2]}


@pytest.mark.parametrize(
    ("client", "server"),
    [
        *((client, server) for client in LEGACY for server in [filesystem, git, everything]),
        *((client, git) for client in MODERN),
    ],
)
def test_each_side_receives_what_it_would_have_received_directly(scratch, client, server):
    command, calls = server(scratch)
    tapped = Tapped(scratch, command)
    direct = scratch.session(client, tapped.command, calls)
    sent = tapped.received()
    assert direct["tools"]
    text(direct["results"][0])
    if server is everything:
        assert direct["progress"][:2] == [1, 2] and len(direct["questions"]) == 2
        assert any(message.get("method") == "notifications/cancelled" for message in sent)
    for backend in ["poll", "auto"]:
        gateway = [RAVELIN, "stdio", "--io", backend, "--policy", scratch.policy(GRANT_ALL), "--", *tapped.command]
        assert comparable(scratch.session(client, gateway, calls)) == comparable(direct)
        assert tapped.received() == sent


@pytest.mark.parametrize("client", ["typescript-legacy", "python-1"])
def test_by_default_reading_works_and_writing_needs_approval(scratch, client):
    command, calls = filesystem(scratch)
    new = scratch.path / "project/new.txt"
    calls = [calls[0], call("directory_tree", path=command[-1]), call("write_file", path=str(new), content="x")]
    seen = scratch.session(client, [RAVELIN, "stdio", "--policy", scratch.policy(), "--", *command], calls, forms=False)
    read, tree, write = seen["results"]
    assert "Première ligne" in text(read) and "notes.txt" in text(tree)
    assert write["error"]["code"] == "APPROVAL_REQUIRED" and not new.exists()


@pytest.mark.parametrize("client", MODERN)
def test_a_modern_client_works_with_a_server_that_knows_only_the_handshake(scratch, client):
    command, calls = everything(scratch)
    seen = scratch.session(client, [RAVELIN, "stdio", "--policy", scratch.policy(GRANT_ALL), "--", *command], calls)
    weather, _, _, sampled, elicited, cancelled, echoed = seen["results"]
    assert "temperature" in weather["structuredContent"] and seen["progress"][:2] == [1, 2]
    assert "Sampled" in text(sampled) and "Ada" in text(elicited)
    assert cancelled == "cancelled" and "after the cancellation" in text(echoed)


@pytest.mark.parametrize("client", ["typescript-1", "python-1"])
def test_a_handshake_client_works_with_a_server_that_speaks_only_the_modern_era(scratch, client):
    # A Python server on stdio keeps to the era of the first message, so one is sent for it and its reply dropped.
    meta = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}
    first = json.dumps({"jsonrpc": "2.0", "id": "first", "method": "server/discover", "params": {"_meta": meta}})
    script = f"""{{ echo '{first}'; exec cat; }} | "$@" | {{ read -r _; exec cat; }}"""
    modern_only = ["sh", scratch.write("modern.sh", script), *FIXTURES]
    calls = [
        call("test_simple_text"),
        call("test_input_required_result_elicitation"),
        call("test_input_required_result_sampling"),
    ]
    seen = scratch.session(client, [RAVELIN, "stdio", "--policy", scratch.policy(GRANT_ALL), "--", *modern_only], calls)
    simple, elicited, sampled = map(text, seen["results"])
    assert "simple text" in simple and "Ada" in elicited and "Sampled" in sampled


@pytest.mark.parametrize("client", CLIENTS)
def test_four_servers_are_one_behind_serve(scratch, client):
    (_, logs), (files, reads) = git(scratch), filesystem(scratch)
    commands = {"files": files, "git": GIT, "everything": EVERYTHING, "memory": MEMORY}
    servers = {name: {"command": command[0], "args": command[1:]} for name, command in commands.items()}
    servers["memory"]["env"] = {"MEMORY_FILE_PATH": str(scratch.path / "memory.jsonl")}
    policy = scratch.policy("capabilities: [{ server: everything, decision: allow }]")
    url = scratch.serve("--config", scratch.write("config.yaml", json.dumps({"policy": policy, "servers": servers})))
    calls = [
        {**reads[0], "name": "files__read_text_file"},
        {**logs[1], "name": "git__git_log"},
        call("memory__read_graph"),
        call("everything__trigger-sampling-request", prompt="Name a colour"),
        call("git__git_diff", repo_path=files[-1], target="--output=written"),
    ]
    seen = scratch.session(client, f"{url}/mcp", calls)
    read, log, graph, sampled, option = seen["results"]
    assert (
        "Première ligne" in text(read)
        and "First" in text(log)
        and "entities" in text(graph)
        and "Sampled" in text(sampled)
    )
    assert option["error"]["code"] == "PERMISSION_DENIED"
    assert {tool["name"].split("__")[0] for tool in seen["tools"]} == set(commands)
