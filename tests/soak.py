#!/usr/bin/env python3
"""Keeps `serve` and `stdio` busy on both backends while their servers are killed and the policy is reloaded.

Every answer must be the right one, or the refusal that a killed server calls for. Memory and
descriptors must end where they stood after the first quarter. Linux only.
"""

import argparse
import http.client
import json
import os
import random
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from itertools import product
from pathlib import Path

TOKEN = "only-for-this-soak-on-loopback"
SERVERS = {"shared": True, "own": False}
CLIENTS = 3


def serve_stdio():
    """The server: it repeats a call's text, and says which process it is."""
    tools = [{"name": "get_echo", "description": "Repeats its text.", "inputSchema": {"type": "object"}}]
    results = {
        "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}},
        "tools/list": {"tools": tools},
    }
    for message in map(json.loads, sys.stdin):
        if "id" in message:
            text = message.get("params", {}).get("arguments", {}).get("text")
            echo = {"content": [{"type": "text", "text": text}], "pid": os.getpid()}
            result = results.get(message["method"], echo)
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)


def greet(session):
    session.post(id=0, method="initialize", params={"protocolVersion": "2025-11-25", "capabilities": {}})
    session.post(method="notifications/initialized")


class Pipes:
    """The one session of a wrapper, which lasts as long as the wrapper does."""

    def __init__(self, gateway):
        self.gateway = gateway
        greet(self)

    def post(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.gateway.stdin, flush=True)
        replies = (reply for reply in map(json.loads, self.gateway.stdout) if "id" in reply)
        return next(replies) if "id" in message else None

    def close(self):
        pass


class Session:
    def __init__(self, port):
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        self.headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
        self.headers["Accept"] = "application/json"
        greet(self)

    def post(self, **message):
        self.connection.request("POST", "/mcp", json.dumps({"jsonrpc": "2.0", **message}), self.headers)
        response = self.connection.getresponse()
        if session := response.getheader("Mcp-Session-Id"):
            self.headers["Mcp-Session-Id"] = session
        return json.loads(response.read() or "null")

    def close(self):
        self.connection.request("DELETE", "/mcp", headers=self.headers)
        self.connection.getresponse().read()
        self.connection.close()


def be_a_client(connect, deadline):
    counts = Counter()
    while time.monotonic() < deadline:
        session = connect()
        for number in range(1, 400):
            text = f"note {random.getrandbits(32)} " * random.choice([1, 10, 1000])
            params = {"name": f"{random.choice(list(SERVERS))}__get_echo", "arguments": {"text": text}}
            reply = session.post(id=number, method="tools/call", params=params)
            assert reply["id"] == number, reply
            if "error" in reply:
                assert reply["error"]["data"]["code"] == "UPSTREAM_UNAVAILABLE", reply
                counts["unavailable"] += 1
            else:
                assert reply["result"]["content"][0]["text"] == text, "a wrong answer"
                counts["right"] += 1
                if random.random() < 0.002:
                    with suppress(ProcessLookupError):
                        os.kill(reply["result"]["pid"], signal.SIGKILL)
                        counts["killed"] += 1
            time.sleep(0.05)
        session.close()
    return counts


def footprint(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("RssAnon:")[1].split()[0]), len(os.listdir(f"/proc/{pid}/fd"))


def soak(ravelin, front, backend, seconds):
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(CLIENTS) as pool:
        policy, config = Path(scratch, "policy.yaml"), Path(scratch, "config.json")
        rules = "extends: default\nrules: { rate_limit: { per_tool_per_min: 1000000 } }\n"
        policy.write_text(rules)
        launch = {"command": sys.executable, "args": [os.path.abspath(__file__), "--server"]}
        config.write_text(json.dumps({"servers": {name: launch | {"share": share} for name, share in SERVERS.items()}}))
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        env = os.environ | {"RAVELIN_HOME": f"{scratch}/home", "RAVELIN_TOKEN": TOKEN, "RAVELIN_IO": backend}
        command = [ravelin, front, "--config", config, "--policy", policy]
        command += ["--listen", f"127.0.0.1:{port}"] if front == "serve" else []
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        gateway = subprocess.Popen(command, env=env, text=True, **pipes)
        try:
            time.sleep(3)
            deadline, samples = time.monotonic() + seconds, []
            connects = [lambda: Session(port)] * CLIENTS if front == "serve" else [cache(lambda: Pipes(gateway))]
            clients = [pool.submit(be_a_client, connect, deadline) for connect in connects]
            while time.monotonic() < deadline:
                samples.append(footprint(gateway.pid))
                policy.write_text(f"name: version-{len(samples)}\n{rules}")
                time.sleep(2)
            counts = sum((client.result(timeout=120) for client in clients), Counter())
        finally:
            gateway.terminate()
            gateway.wait()
        subprocess.run([ravelin, "audit", "verify"], env=env, check=True, stdout=subprocess.DEVNULL)

    quarter = len(samples) // 4
    early, late = (
        [statistics.median(column) for column in zip(*part, strict=True)]
        for part in (samples[quarter : 2 * quarter], samples[-quarter:])
    )
    print(f"{front}, {backend}: {dict(counts)}, {len(samples)} reloads; KiB and descriptors {early}, then {late}")
    assert counts["right"] > counts["unavailable"] and counts["killed"] > 0
    assert late[0] <= early[0] * 1.1 + 1024 and late[1] <= early[1] + 8


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ravelin", default="target/release/ravelin")
    parser.add_argument("--minutes", type=float, default=20)
    options = parser.parse_args()
    with ThreadPoolExecutor() as pool:
        runs = product(["serve", "stdio"], ["uring", "poll"])
        list(pool.map(lambda run: soak(options.ravelin, *run, options.minutes * 60), runs))


if __name__ == "__main__":
    serve_stdio() if sys.argv[1:] == ["--server"] else main()
