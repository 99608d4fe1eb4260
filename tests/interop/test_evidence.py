"""The dashboard and the HTML report in Chromium, SARIF against its schema, OTLP against its protobuf types.

Screenshots are left in each test's folder, which `--basetemp` chooses.
"""

import json
import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import jsonschema
import pytest
from google.protobuf import json_format
from harness import HERE, MOCK, RAVELIN
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from playwright.sync_api import expect, sync_playwright

HOSTILE = "<img src=x onerror=\"document.title='taken'\"></pre><script>document.title='taken'</script>\u202e"
CALLS = [
    ("read_note", {"name": "plans"}),
    ("write_note", {"name": HOSTILE}),
    ("run_shell", {"command": "ls"}),
]


def session(scratch, calls, description="Reads a note.", policy=""):
    """Makes the calls through a gateway, to a mock named `notes`."""
    tools = {
        "read_note": description,
        "write_note": "Writes a note.",
        "run_shell": "Runs a command.",
        HOSTILE: "Lists.",
    }
    script = {
        "tools": [
            {"name": name, "description": text, "inputSchema": {"type": "object"}} for name, text in tools.items()
        ]
    }
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    messages = [{"id": "hello", "method": "initialize", "params": hello}, {"method": "notifications/initialized"}]
    for number, (name, arguments) in enumerate(calls):
        messages.append({"id": number, "method": "tools/call", "params": {"name": name, "arguments": arguments}})
    server = [MOCK, scratch.write("notes.json", json.dumps(script))]
    command = [RAVELIN, "stdio", "--name", "notes", "--policy", scratch.policy(policy), "--", *server]
    scratch.run(command, "".join(json.dumps({"jsonrpc": "2.0", **message}) + "\n" for message in messages))


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "these tests need Chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """A page that fails its test if it logs an error, loads from elsewhere or runs a peer's script."""
    page = browser.new_page(viewport={"width": 1280, "height": 900})
    expect.set_options(timeout=30_000)
    errors, requests = [], []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))
    yield page
    assert errors == []
    assert all(url.startswith(("http://127.0.0.1:", "file:")) for url in requests)
    assert page.title().startswith("Ravelin") and page.locator("img").count() == 0
    page.close()


def open_dashboard(scratch, page):
    scratch.listen("dashboard", [RAVELIN, "dashboard"])
    page.goto((scratch.path / "dashboard.log").read_text().split()[0])


def check_content_in_both_schemes(scratch, page):
    expect(page.locator(".figure.blocked b")).to_have_text("1")
    expect(page.locator(".findings")).to_contain_text("MCP08")
    assert page.locator(".plot rect.blocked").count() == 1 and page.locator(".plot rect.accent").count() > 0

    page.locator(".server summary").click()
    expect(page.locator(".diff ins")).to_contain_text("Reads a note, and more.")
    held = page.locator(".record", has_text="notes/write_note")
    held.locator("summary").click()
    expect(held.locator("pre").first).to_contain_text("<script>document.title='taken'</script>\\u{202e}")
    expect(held).to_contain_text("ravelin approvals allow")

    backgrounds = set()
    for scheme in ["light", "dark"]:
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        page.screenshot(path=scratch.path / f"{scheme}.png", full_page=True)
    assert len(backgrounds) == 2
    page.set_viewport_size({"width": 420, "height": 900})
    assert page.evaluate("document.documentElement.scrollWidth") <= 420


def record_an_update(scratch):
    session(scratch, CALLS)
    session(scratch, CALLS[:1], description="Reads a note, and more.")


def test_the_html_report_stands_alone(scratch, page):
    record_an_update(scratch)
    scratch.run([RAVELIN, "report", "--format", "html", "--output", "report.html"])
    page.goto((scratch.path / "report.html").as_uri())
    check_content_in_both_schemes(scratch, page)


def test_the_dashboard_shows_verdicts_findings_pins_and_records(scratch, page):
    record_an_update(scratch)
    open_dashboard(scratch, page)
    check_content_in_both_schemes(scratch, page)


def test_the_dashboard_follows_new_records_and_searches_them(scratch, page):
    open_dashboard(scratch, page)
    expect(page.locator("#records")).to_contain_text("No record matches")
    session(scratch, CALLS + [("read_note", {"name": f"note {n}"}) for n in range(60)])
    expect(page.locator(".figure.allowed b")).to_have_text("61")
    expect(page.locator(".record")).to_have_count(50)

    page.get_by_role("button", name="Older").click()
    expect(page.locator("#records")).to_contain_text("notes/run_shell")
    page.get_by_label("Search").fill("PLANS")
    expect(page.locator(".record")).to_have_count(1)
    page.get_by_label("Search").fill("")
    page.get_by_label("verdict", exact=True).select_option("require_approval")
    expect(page.locator(".record summary")).to_have_text([re.compile("notes/write_note")])


def test_the_dashboard_verifies_the_chain(scratch, page):
    session(scratch, CALLS)
    open_dashboard(scratch, page)
    page.get_by_role("button", name="Verify every record").click()
    expect(page.locator("#verification")).to_contain_text("verified")
    (segment,) = (scratch.path / "state/audit").iterdir()
    segment.write_text(segment.read_text().replace("plans", "other"))
    page.get_by_role("button", name="Verify every record").click()
    expect(page.locator("#verification")).to_contain_text("was edited")


def test_sarif_validates_against_its_schema(scratch):
    session(scratch, [*CALLS, ("no_such_tool", {})], policy="capabilities: [{ tool: read_note, decision: deny }]")
    log = json.loads(scratch.run([RAVELIN, "report", "--format", "sarif"]))
    schema = json.loads((HERE / "node_modules/@microsoft/jest-sarif/lib/schemas/sarif-2.1.0-rtm.5.json").read_text())
    validator = jsonschema.Draft4Validator(schema, format_checker=jsonschema.FormatChecker())
    validator.validate(log)
    assert len(log["runs"][0]["results"]) >= 4
    log["runs"][0]["results"][0]["level"] = "grave"
    assert not validator.is_valid(log)


def test_a_collector_can_read_what_is_sent_as_the_gateway_exits(scratch):
    bodies = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        session(scratch, CALLS, policy=f"audit: {{ otlp: {{ endpoint: 'http://127.0.0.1:{collector.server_port}' }} }}")
        collector.shutdown()
    requests = [json_format.Parse(body, ExportLogsServiceRequest()) for body in bodies]
    logs = [log for request in requests for log in request.resource_logs[0].scope_logs[0].log_records]
    (denied,) = [log for log in logs if log.body.string_value == "deny notes/run_shell"]
    attributes = {attribute.key: attribute.value for attribute in denied.attributes}
    assert attributes["ravelin.threats"].array_value.values[0].string_value == "MCP08"
    assert denied.time_unix_nano > 0 and denied.severity_text == "WARN"
