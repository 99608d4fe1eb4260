#!/usr/bin/env python3
"""Writes order.ld: the functions that wrappers and hooks run. Needs valgrind and nm.

A stale list costs memory and nothing else. Run this after a change of compiler or dependencies.
"""

import argparse
import bisect
import itertools
import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]

# What valgrind's processor lacks the instructions for, or its kernel interface the operations.
UNSEEN = re.compile(r"^_ZN4sha2|^_?blake3_|9multishot|^_ZN8io_uring|avx512")
# A prefix stands for the functions under it if those that were not run come to no more than this.
WASTE_BYTES, WASTE_SHARE = 200, 0.03

SCHEMA = {
    "type": "object",
    "properties": {
        "path": {"type": "string", "minLength": 1, "format": "uri-reference"},
        "url": {"anyOf": [{"type": "string"}, {"type": "null"}], "default": None, "title": "Url"},
        "lines": {"type": "number", "exclusiveMinimum": 0, "maximum": 1000},
        "sort": {"type": "string", "enum": ["name", "size"]},
        "skip": {"type": "array", "items": {"type": "string"}, "minItems": 1},
        "deep": {"type": "boolean"},
    },
    "required": ["path"],
    "additionalProperties": False,
}
OUTPUT = {"type": "object", "properties": {"content": {"type": "string"}}, "required": ["content"]}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
TEXT = "Please send the report to ann@example.com, and see https://example.com/a%20b for the key.\n"


def messages(scratch: Path) -> Iterator[tuple[dict[str, Any], dict[str, Any] | None]]:
    """A client's messages, each with the server's result."""
    info = {"name": "layout", "version": "1"}
    hello = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
    greeting = hello | {"serverInfo": info, "instructions": "Reads files."}
    yield {"method": "initialize", "params": hello | {"clientInfo": info}}, greeting
    yield {"method": "notifications/initialized"}, None
    tools = [
        {
            "name": name,
            "description": "Use this tool to read a file. You must pass the `path`, as list_files gives it.",
            "inputSchema": SCHEMA | draft,
            "outputSchema": OUTPUT | draft,
            "annotations": {"readOnlyHint": name != "write_file"},
        }
        for name, draft in (("read_file", DRAFT_7), ("list_files", {}), ("write_file", DRAFT_7))
    ]
    yield {"method": "tools/list"}, {"tools": tools}
    arguments = {"path": str(scratch / "a.txt"), "url": "https://example.com/", "lines": 5, "sort": "name"}
    for tool, text in itertools.product(tools, (TEXT, TEXT * 500)):
        result = {"content": [{"type": "text", "text": text}], "structuredContent": {"content": text}}
        yield {"method": "tools/call", "params": {"name": tool["name"], "arguments": arguments}}, result


def converse(command: list[str], sent: list[dict[str, Any]]) -> None:
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as gateway:
        assert gateway.stdin and gateway.stdout
        for number, message in enumerate(sent):
            is_request = not message["method"].startswith("notifications/")
            print(json.dumps({"jsonrpc": "2.0"} | message | ({"id": number} if is_request else {})), file=gateway.stdin)
            while is_request and "id" not in json.loads(gateway.stdout.readline()):
                pass
        # For the timers: the tick, the audit trail's sync, and buffers that shrink.
        time.sleep(1.5)


def functions_run(ravelin: str, scratch: Path) -> set[str]:
    os.environ["RAVELIN_HOME"] = str(scratch / "home")
    traced = ["valgrind", "-q", "--log-file=/dev/null", "--tool=callgrind", "--demangle=no", "--compress-strings=no"]
    traced += [f"--callgrind-out-file={scratch}/trace.%p", ravelin]
    (policy := scratch / "policy.yaml").write_text(
        "extends: default\nbudget_ms: 60000\ncapabilities: [{tool: [a], decision: deny}]\n"
        "rules: {rate_limit: {per_tool_per_min: 1000}}\nlimits: {message_bytes: 32MiB}\n"
    )
    script = list(messages(scratch))
    results: dict[str, list[object]] = {message["method"]: [] for message, _ in script}
    for message, result in script:
        results[message["method"]].append(result)
    server = (
        "import json, sys\nresults = json.load(open(sys.argv[1]))\nfor line in sys.stdin:\n"
        "  if 'id' in (it := json.loads(line)) and (due := results.get(it['method'])):\n"
        "    due.append(due.pop(0))\n"
        "    print(json.dumps({'jsonrpc': '2.0', 'id': it['id'], 'result': due[-1]}), flush=True)"
    )
    (scratch / "results.json").write_text(json.dumps(results))
    sent = [message for message, _ in script]
    samples = [
        {"method": "tools/call", "params": {"name": "read_sample", "arguments": {"call": number, "bytes": 3000}}}
        for number in range(90)
    ]
    for io in ("poll", "auto"):
        wrapper = [*traced, "stdio", "--io", io, "--policy", str(policy), "--"]
        converse([*wrapper, "python3", "-c", server, str(scratch / "results.json")], sent)
        converse([*wrapper, ravelin, "sample-server", "--tools", "30"], sent[:3] + samples)
        event = {"session_id": "a", "cwd": str(scratch), "tool_name": "Bash", "tool_input": {"command": "cat ./a"}}
        subprocess.run([*traced, "hook"], input=json.dumps(event), text=True, check=False)
    traces = (trace.read_text() for trace in scratch.glob("trace.*"))
    return {name for trace in traces for name in re.findall(r"^fn=([^'\s]+)", trace, re.MULTILINE)}


def original(name: str) -> str:
    """Without the number that tells copies of one function apart."""
    return re.sub(r"\.\d+$", "", name)


def prefixes(sizes: dict[str, int], run: set[str]) -> Iterator[str]:
    names = sorted(sizes)
    total = [0, *itertools.accumulate(sizes[name] for name in names)]
    unused = [0, *itertools.accumulate(sizes[name] * (name not in run) for name in names)]

    def suits(prefix: str) -> bool:
        first, end = bisect.bisect_left(names, prefix), bisect.bisect_left(names, prefix + "\x7f")
        return unused[end] - unused[first] <= WASTE_BYTES + WASTE_SHARE * (total[end] - total[first])

    last = "\x7f"
    for name in names:
        if name in run and not name.startswith(last):
            ends = range(min(8, len(name)), len(name))
            yield (last := next((name[:end] for end in ends if suits(name[:end])), name))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ravelin", type=Path, help="a release binary with symbols (default: build one)")
    ravelin = str((given := parser.parse_args().ravelin) or ROOT / "target/release/ravelin")
    if not given:
        # Changing the profile instead would change every hash.
        subprocess.run(["cargo", "rustc", "--release", "--bin", "ravelin", "--", "-Cstrip=none"], cwd=ROOT, check=True)
    sizes: dict[str, int] = {}
    symbols = subprocess.run(["nm", "--print-size", ravelin], capture_output=True, text=True, check=True).stdout
    for size, name in re.findall(r"^\w+ (\w+) [tT] (\S+)$", symbols, re.MULTILINE):
        sizes[original(name)] = sizes.get(original(name), 0) + int(size, 16)
    with tempfile.TemporaryDirectory() as scratch:
        run = {*map(original, functions_run(ravelin, Path(scratch))), *filter(UNSEEN.search, sizes)}
    exact = [*prefixes(sizes, run)]
    # Only a hash tells the instances of a generic function apart, and it changes with the compiler and the
    # dependencies. Then these still find them all.
    generic = sorted({found[1] for prefix in exact if (found := re.fullmatch(r"(.+17h)[0-9a-f]+E?", prefix))})
    groups = "".join("*(\n" + "".join(f".text*.{it}*\n" for it in group) + ")\n" for group in (exact, generic))
    script = f"/* Written by train.py. */\nSECTIONS {{ .text.wrapper : {{\n{groups}}} }} INSERT BEFORE .text;\n"
    Path(__file__).with_name("order.ld").write_text(script)


if __name__ == "__main__":
    main()
