#!/usr/bin/env python3
"""Measures Ravelin beside its references, and prints the tables of docs/performance.md.

Needs Linux with two CPUs, and for HAProxy a Debian-like system. Contenders take turns within each
row, and `ravelin bench latency` checks every reply. Run it on an otherwise idle machine.
"""

# ruff: noqa: RUF001 (the multiplication sign is meant)

import argparse
import contextlib
import http.client
import json
import os
import re
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
TOKEN = "only-for-this-benchmark-on-loopback"

# Each starts one reference on $PORT, in front of $SERVER_URL or $SERVER_SCRIPT, with one thread and no logging.
MCP_PROXY = """
if [ -n "$SERVER_URL" ]; then backend='transport = "http"\nurl = "'$SERVER_URL'"'
else backend='transport = "stdio"\ncommand = "sh"\nargs = ["'$SERVER_SCRIPT'"]'; fi
cat > "$0.toml" <<END
[proxy]
name = "reference"
listen = { host = "127.0.0.1", port = $PORT }
[observability]
log_level = "error"
[[backends]]
name = "sample"
$backend
END
TOKIO_WORKER_THREADS=1 exec "$1" --config "$0.toml"
"""
HAPROXY = """
server=${SERVER_URL#http://}
cat > "$0.cfg" <<END
global
  nbthread 1
  maxconn 400
defaults
  mode http
  http-reuse always
  timeout connect 5s
  timeout client 60s
  timeout server 60s
listen reference
  bind 127.0.0.1:$PORT
  server sample ${server%%/*}
END
exec "$1" -db -f "$0.cfg"
"""

Cells = tuple[str, ...]
Lines = Iterator[Cells]
Figures = dict[str, float]
Figure = Callable[[Figures], float]
Row = Callable[["Bench"], Lines]

ROWS: dict[str, tuple[Cells, Row]] = {}


def row(table: Cells) -> Callable[[Row], Row]:
    """Registers a function that yields lines of `table`, under its own name."""

    def register(function: Row) -> Row:
        ROWS[function.__name__.replace("_", "-")] = (table, function)
        return function

    return register


TARGETS = ("Against the references", "Case", "Reference", "io_uring", "Readiness I/O", "At most", "Aim")
LIMITS = ("Memory, neighbours and workers", "Case", "Measured", "At most")
PAYLOADS = ("Results over stdio, median round trip", "Result", "`cat` relay", "io_uring", "Readiness I/O")
PAIRS = ("Transports and eras, 200 B", "Client", "Server", "Median round trip", "CPU for each call")
SCALING = ("Ten times as much", "Of", "Figure", "Small", "Large", "Growth")
COMMANDS = ("The other interfaces", "Command", "Median", "Reference")


class Bench:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch = options, scratch
        self.ravelin = str(options.ravelin.resolve())
        self.cpus = sorted(os.sched_getaffinity(0))
        self.load_cpu, *_, self.gateway_cpu = self.cpus
        self.env = os.environ | {"RAVELIN_HOME": str(scratch / "home"), "RAVELIN_TOKEN": TOKEN, "RAVELIN_IO": "auto"}
        os.sched_setaffinity(0, {self.load_cpu})

    def latency(self, line: str, *more: str) -> dict[str, Figures]:
        """Figures by contender. Everything is on one CPU, but for an HTTP gateway, which has the other to itself."""
        flags = shlex.split(line) + list(more)
        defaults = {"--rounds": self.options.rounds, "--seconds": self.options.seconds, "--text": self.options.text}
        if "--transport http" in " ".join(flags):
            defaults["--gateway-cpus"] = self.gateway_cpu
        for flag, value in defaults.items():
            flags += [flag, str(value)] if flag not in flags and value is not None else []
        report = json.loads(self.run("bench", "latency", "--format", "json", *flags))
        return {figures["name"]: figures for figures in report["contenders"]}

    def run(self, *args: str, stdin: str = "") -> str:
        done = subprocess.run(
            [self.ravelin, *args], input=stdin, env=self.env, text=True, capture_output=True, check=False
        )
        if done.returncode:
            sys.exit(
                f"ravelin {shlex.join(args)} exited with {done.returncode}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}"
            )
        return done.stdout

    def write(self, name: str, text: str) -> str:
        (self.scratch / name).write_text(text)
        return str(self.scratch / name)

    def peer(self, name: str, script: str, program: object) -> tuple[str, str]:
        return "--peer", f"{name}={shlex.join(['sh', self.write(name + '.sh', script), str(program)])}"

    def mcp_proxy(self) -> tuple[str, str]:
        program = self.options.references / "bin/mcp-proxy"
        if not program.exists():
            # The features left out are exporters and login schemes that its default config does not use.
            install = ["cargo", "install", "mcp-proxy", "--version", "0.6.0", "--locked", "--no-default-features"]
            profile = {"CARGO_PROFILE_RELEASE_LTO": "fat", "CARGO_PROFILE_RELEASE_CODEGEN_UNITS": "1"}
            unpinned = ["taskset", "-c", ",".join(map(str, self.cpus))]
            subprocess.run(
                [*unpinned, *install, "--root", self.options.references], env=os.environ | profile, check=True
            )
        return self.peer("mcp-proxy", MCP_PROXY, program)

    def haproxy(self) -> tuple[str, str]:
        def found() -> str | None:
            return shutil.which("haproxy", path=os.environ["PATH"] + ":/usr/sbin")

        if not found():
            subprocess.run(
                ["sudo"] * (os.geteuid() != 0) + ["apt-get", "install", "--yes", "haproxy"],
                stdout=sys.stderr,
                check=True,
            )
        return self.peer("HAProxy", HAPROXY, found())

    def process_times(self, commands: list[list[str]], stdin: str = "", runs: int = 5) -> list[float]:
        """The median time of each command from start to exit, in µs, taking turns."""
        files = [
            (os.POSIX_SPAWN_OPEN, 0, self.write("stdin", stdin), os.O_RDONLY, 0),
            (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
        ]
        times: list[list[float]] = [[] for _ in commands]
        for _ in range(runs):
            for command, taken in zip(commands, times, strict=True):
                started = time.perf_counter()
                _, status = os.waitpid(os.posix_spawn(command[0], command, self.env, file_actions=files), 0)
                taken.append((time.perf_counter() - started) * 1e6)
                if status:
                    sys.exit(f"{shlex.join(command)} exited with {os.waitstatus_to_exitcode(status)}")
        return [statistics.median(taken) for taken in times]

    def unlimited(self, entries: int = 0) -> str:
        """The default policy with no limit on rate, after `entries` capabilities for other tools."""
        others = [
            {
                "server": f"server{n % 50}",
                "tool": f"update_record_{n}*",
                "args": {"owner": {"in": [f"team{n}"]}},
                "decision": "allow",
            }
            for n in range(entries)
        ]
        policy = {"extends": "default", "capabilities": others, "rules": {"rate_limit": {"per_tool_per_min": 10**9}}}
        return self.write(f"policy{entries}.yaml", json.dumps(policy))


def shown(micros: float) -> str:
    value, unit = (micros, "µs") if micros < 1000 else (micros / 1000, "ms")
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f} {unit}"


def versus(value: float, reference: float, limit: float | None = None) -> str:
    ratio = value / reference
    return f"{shown(value)}, {ratio:.2f}×" + (" **(over)**" if limit and ratio > limit else "")


def p50(figures: Figures) -> float:
    return figures["p50_us"]


def cpu(figures: Figures) -> float:
    return figures["cpu_us_per_call"]


def each_call(figures: Figures) -> float:
    return 1e6 / figures["calls_per_second"]


def first_list(figures: Figures) -> float:
    return figures["first_list_ms"] * 1e3


def target(
    bench: Bench, case: str, figure: Figure, reference: str, limit: float, aim: str, flags: str, *peers: str
) -> Cells:
    results = bench.latency(flags, "--io", "uring,poll", *peers)
    base = figure(results[reference])
    others = "".join(f"; HAProxy {shown(figure(results[name]))}" for name in results if name == "HAProxy")
    ours = [versus(figure(results[f"ravelin ({io})"]), base, limit) for io in ("uring", "poll")]
    return case, f"{reference} {shown(base)}{others}", *ours, f"{limit}×", aim


@row(TARGETS)
def stdio(bench: Bench) -> Lines:
    yield target(bench, "stdio, 200 B, median round trip", p50, "cat relay", 1.6, "1.25×", "")


@row(TARGETS)
def in_flight(bench: Bench) -> Lines:
    yield target(
        bench, "stdio, 200 B, 32 in flight, time for each call", each_call, "cat relay", 4, "2.5×", "--in-flight 32"
    )


@row(TARGETS)
def stdio_64k(bench: Bench) -> Lines:
    yield target(bench, "stdio, 64 KiB, median round trip", p50, "cat relay", 4, "2.5×", "--size 64KiB")


@row(TARGETS)
def start(bench: Bench) -> Lines:
    yield target(bench, "Spawn to first tool list", first_list, "cat relay", 4, "2×", "--calls 1 --rounds 21")


@row(TARGETS)
def http_to_http(bench: Bench) -> Lines:
    case, flags = "HTTP to HTTP, 16 connections, CPU for each call", "--transport http --connections 16"
    yield target(bench, case, cpu, "mcp-proxy", 0.4, "HAProxy's", flags, *bench.mcp_proxy(), *bench.haproxy())


@row(TARGETS)
def http_to_stdio(bench: Bench) -> Lines:
    case, flags = (
        "HTTP to one shared stdio server, likewise",
        "--transport http --connections 16 --server-transport stdio",
    )
    yield target(bench, case, cpu, "mcp-proxy", 0.5, "0.33×", flags, *bench.mcp_proxy())


@row(TARGETS)
def http_64k(bench: Bench) -> Lines:
    case, flags = "HTTP to HTTP, 64 KiB, 4 connections, likewise", "--transport http --connections 4 --size 64KiB"
    yield target(bench, case, cpu, "mcp-proxy", 0.75, "0.37×", flags, *bench.mcp_proxy(), *bench.haproxy())


@row(LIMITS)
def memory(bench: Bench) -> Lines:
    peak = bench.latency("--tools 30 --rounds 1")["ravelin"]["peak_rss_bytes"] / 1e6
    yield "Peak RSS of a stdio wrapper", f"{peak:.1f} MB" + " **(over)**" * (peak > 12), "12 MB"


@row(LIMITS)
def neighbour(bench: Bench) -> Lines:
    for load, flags in (
        ("one after another", ""),
        ("2,000 a second over 16 connections", "--rate 2000 --connections 16"),
        ("2,000 a second over one connection", "--rate 2000"),
    ):
        ours = bench.latency(f"--transport http --server-transport stdio --neighbour 4MiB {flags}")["ravelin"]
        large = ours["neighbour_p50_us"]
        case = f"99th percentile of small calls, {load}, beside 4 MiB results of {shown(large)} each"
        yield case, versus(ours["p99_us"], large, 0.5), "0.5×"


@row(LIMITS)
def workers(bench: Bench) -> Lines:
    flags = (
        f"--transport http --connections 16 --rounds 1 --gateway-cpus {bench.load_cpu},{bench.gateway_cpu} --workers"
    )
    turns = [[cpu(bench.latency(flags, count)["ravelin"]) for count in "12"] for _ in range(3 * bench.options.rounds)]
    one, two = map(statistics.median, zip(*turns, strict=True))
    yield f"CPU for each call with two workers, against {shown(one)} with one", versus(two, one, 1.15), "1.15×"


def payload(bench: Bench, case: str, flags: str) -> Cells:
    results = bench.latency(flags, "--io", "uring,poll", "--rounds", "1")
    relay = p50(results["cat relay"])
    return case, shown(relay), *(versus(p50(results[f"ravelin ({io})"]), relay) for io in ("uring", "poll"))


@row(PAYLOADS)
def sizes(bench: Bench) -> Lines:
    for size in ("2 KiB", "16 KiB", "1 MiB", "16 MiB"):
        yield payload(bench, f"Prose, code and JSON, {size}", f"--size '{size}'")
    for size in ("4 KiB", "1 MiB"):
        yield payload(bench, f"200 B, with {size} of arguments", f"--argument-size '{size}'")


@row(PAYLOADS)
def kinds(bench: Bench) -> Lines:
    for kind in ("escapes", "non-latin", "rows", "image"):
        for size in ("64 KiB", "4 MiB"):
            yield payload(bench, f"`{kind}`, {size}", f"--payload {kind} --size '{size}'")


@row(PAIRS)
def pairs(bench: Bench) -> Lines:
    for front, back in [(front, back) for front in ("stdio", "http") for back in ("stdio", "http")]:
        for era, server_era in [("legacy", "legacy"), ("modern", "modern"), ("modern", "legacy")]:
            ours = bench.latency(
                f"--transport {front} --server-transport {back} --era {era} --server-era {server_era} --rounds 1"
            )["ravelin"]
            yield f"{front}, {era}", f"{back}, {server_era}", shown(p50(ours)), shown(cpu(ours))


def growth(bench: Bench, what: str, flags: str, small: object, large: object, **figures: Figure) -> Lines:
    before, after = (bench.latency(flags, str(amount), "--rounds", "3")["ravelin"] for amount in (small, large))
    for name, figure in figures.items():
        yield (
            what,
            name.replace("_", " "),
            shown(figure(before)),
            shown(figure(after)),
            f"{figure(after) / figure(before):.2f}×",
        )


@row(SCALING)
def tenfold_size(bench: Bench) -> Lines:
    yield from growth(bench, "Result size, 10 to 100 kB", "--size", "10kB", "100kB", round_trip=p50)
    yield from growth(bench, "Result size, 1 to 10 MB", "--size", "1MB", "10MB", round_trip=p50)


@row(SCALING)
def tenfold_tools(bench: Bench) -> Lines:
    yield from growth(bench, "Tools, 127 to 1,266", "--tools", 127, 1266, first_list=first_list, CPU_for_each_call=cpu)


@row(SCALING)
def tenfold_policy(bench: Bench) -> Lines:
    yield from growth(
        bench,
        "Policy entries, 100 to 1,000",
        "--policy",
        bench.unlimited(100),
        bench.unlimited(1000),
        first_list=first_list,
        CPU_for_each_call=cpu,
    )


@row(SCALING)
def tenfold_servers(bench: Bench) -> Lines:
    yield from growth(bench, "Servers, 20 to 200", "--servers", 20, 200, first_list=first_list, CPU_for_each_call=cpu)


@row(SCALING)
def tenfold_connections(bench: Bench) -> Lines:
    yield from growth(
        bench,
        "Connections, 100 to 1,000",
        "--transport http --server-transport stdio --connections",
        100,
        1000,
        round_trip=p50,
        CPU_for_each_call=cpu,
    )


def call(number: int) -> dict[str, Any]:
    return {"name": "read_sample", "arguments": {"call": number, "bytes": 200}}


def session(calls: int) -> str:
    opening = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}
    messages: list[dict[str, Any]] = [
        {"id": -1, "method": "initialize", "params": opening},
        {"method": "notifications/initialized"},
        {"id": -2, "method": "tools/list"},
    ]
    messages += [{"id": number, "method": "tools/call", "params": call(number)} for number in range(calls)]
    return "".join(json.dumps({"jsonrpc": "2.0"} | message) + "\n" for message in messages)


@row(COMMANDS)
def hook(bench: Bench) -> Lines:
    event = {
        "session_id": "bench",
        "cwd": str(bench.scratch),
        "tool_name": "mcp__sample__read_sample",
        "tool_input": call(1)["arguments"],
    }
    for command, stdin in (("hook", event), ("evaluate", call(1))):
        ours, true = bench.process_times([[bench.ravelin, command], ["/bin/true"]], json.dumps(stdin), runs=41)
        yield f"`{command}`, the whole process", shown(ours), f"`/bin/true` {shown(true)}"


@contextlib.contextmanager
def serving(bench: Bench) -> Iterator[tuple[int, http.client.HTTPConnection]]:
    command = [
        "taskset",
        "-c",
        str(bench.gateway_cpu),
        bench.ravelin,
        "serve",
        "--listen",
        "127.0.0.1:0",
        "--workers",
        "1",
        "--policy",
        bench.unlimited(),
    ]
    with subprocess.Popen(command, env=bench.env, stderr=subprocess.PIPE, text=True) as gateway:
        try:
            ports = (
                found[1]
                for line in gateway.stderr or ()
                if (found := re.search(r"http://127\.0\.0\.1:([1-9]\d*)", line))
            )
            yield gateway.pid, http.client.HTTPConnection("127.0.0.1", int(next(ports)))
        finally:
            gateway.terminate()


@row(COMMANDS)
def evaluate_api(bench: Bench) -> Lines:
    count, headers = 2000, {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
    with serving(bench) as (pid, connection):

        def spent() -> float:
            return sum(int(file.read_text().split()[0]) for file in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e3

        def cpu_for_each(
            method: str, path: str, body: Callable[[int], bytes | None], passes: Callable[[bytes], bool]
        ) -> float:
            before = spent()
            for number in range(count):
                connection.request(method, path, body(number), headers)
                response = connection.getresponse()
                answer = response.read()
                if response.status != 200 or not passes(answer):
                    sys.exit(f"{path} answered {answer!r}")
            return (spent() - before) / count

        ours = cpu_for_each(
            "POST",
            "/v1/evaluate",
            lambda n: json.dumps({"adapter": "mcp", "call": call(n)}).encode(),
            lambda answer: json.loads(answer)["verdict"] == "allow",
        )
        yield (
            "`POST /v1/evaluate`, CPU for each request",
            shown(ours),
            f"`GET /healthz` {shown(cpu_for_each('GET', '/healthz', lambda _: None, bool))}",
        )


@row(COMMANDS)
def scan(bench: Bench) -> Lines:
    for tools in (13, 1266):
        listed = bench.write(
            "tools.json", bench.run("sample-server", "--tools", str(tools), stdin=session(0)).splitlines()[-1]
        )
        yield (
            f"`scan --tools`, {tools:,} tools",
            shown(*bench.process_times([[bench.ravelin, "scan", "--tools", listed]])),
            "",
        )


@row(COMMANDS)
def evidence(bench: Bench) -> Lines:
    for calls in (1000, 10000):
        bench.env["RAVELIN_HOME"] = str(bench.scratch / f"home{calls}")
        capture, policy = str(bench.scratch / f"capture{calls}"), bench.unlimited()
        replies = bench.run(
            "stdio",
            "--policy",
            policy,
            "--capture",
            capture,
            "--",
            bench.ravelin,
            "sample-server",
            stdin=session(calls),
        )
        if sum('"content"' in reply for reply in replies.splitlines()) != calls:
            sys.exit("some of the recorded calls were refused")
        commands: dict[str, list[str]] = {
            "replay": [capture, "--policy", policy],
            "report --format json": [],
            "report --format html": [],
            "audit verify": [],
            "status": [],
        }
        times = bench.process_times(
            [[bench.ravelin, *command.split(), *more] for command, more in commands.items()], runs=3
        )
        yield from (
            (f"`{command}`, {calls:,} calls", shown(taken), "") for command, taken in zip(commands, times, strict=True)
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "rows", nargs="*", help=f"`targets` for the first seven, or any of: {' '.join(ROWS)} (default: all)"
    )
    parser.add_argument("--ravelin", type=Path, help="the binary to measure (default: build a release)")
    parser.add_argument(
        "--references", type=Path, default=ROOT / "target/references", help="where mcp-proxy is installed"
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.3, help="for each contender in each round")
    parser.add_argument("--text", type=Path, help="take the prose of payloads from this file")
    options = parser.parse_args()
    if unknown := set(options.rows) - {"targets", *ROWS}:
        parser.error(f"no such row: {' '.join(sorted(unknown))}")
    if len(os.sched_getaffinity(0)) < 2:
        parser.error("this needs two CPUs")
    if not options.ravelin:
        subprocess.run(["cargo", "build", "--release"], cwd=ROOT, check=True)
        options.ravelin = ROOT / "target/release/ravelin"

    with tempfile.TemporaryDirectory() as scratch:
        bench, current = Bench(options, Path(scratch)), None
        for name, (table, lines) in ROWS.items():
            if options.rows and name not in options.rows and not (table is TARGETS and "targets" in options.rows):
                continue
            if table is not current:
                title, *columns = current = table
                print(f"\n### {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
            for cells in lines(bench):
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
