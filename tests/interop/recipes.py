"""Runs the recipes of docs/decision-api.md with the frameworks' own types, and holds every answer
to docs/openapi.yaml.

    pip install openai anthropic langchain-core openapi-spec-validator
    python tests/interop/recipes.py target/debug/ravelin
"""

import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
import unittest
import urllib.request
from pathlib import Path

import jsonschema
import openapi_spec_validator
import yaml
from anthropic.types import ToolUseBlock
from langchain_core.agents import AgentAction
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from openai.types.chat import ChatCompletionMessageFunctionToolCall
from openai.types.responses import ResponseFunctionToolCall

DOCS = Path(__file__).resolve().parents[2] / "docs"
BINARY = os.path.abspath(sys.argv.pop(1))
API = yaml.safe_load((DOCS / "openapi.yaml").read_text())
CALLS = [
    ("read_file", "notes é.txt", "allow"),
    ("write_file", "notes.txt", "require_approval"),
    ("read_file", "~/.ssh/id_rsa", "deny"),
]

recipes = {}
for block in re.findall(r"```python\n(.*?)```", (DOCS / "decision-api.md").read_text(), re.S):
    exec(block, recipes)


def setUpModule():
    home = tempfile.TemporaryDirectory()
    unittest.addModuleCleanup(home.cleanup)
    os.environ.update(RAVELIN_HOME=home.name, RAVELIN_TOKEN=secrets.token_hex(24), no_proxy="127.0.0.1")
    server = subprocess.Popen([BINARY, "serve", "--listen", "127.0.0.1:0"], stderr=subprocess.PIPE, text=True)
    unittest.addModuleCleanup(server.communicate)
    unittest.addModuleCleanup(server.terminate)
    urls = (re.search(r"http://127\.0\.0\.1:\d+", line) for line in server.stderr)
    os.environ["RAVELIN_URL"] = next(url for url in urls if url).group()


def chat_call(name, path):
    function = {"name": name, "arguments": json.dumps({"path": path})}
    return ChatCompletionMessageFunctionToolCall(id="call_1", type="function", function=function)


def tool_use(name, path):
    return ToolUseBlock(id="toolu_1", type="tool_use", name=name, input={"path": path})


def tool_call(name, path):
    return AIMessage("", tool_calls=[{"id": "1", "name": name, "args": {"path": path}}]).tool_calls[0]


def payloads(name, path):
    item = ResponseFunctionToolCall(call_id="1", type="function_call", name=name, arguments=json.dumps({"path": path}))
    yield "openai", chat_call(name, path).model_dump_json()
    yield "openai", item.model_dump_json()
    yield "anthropic", tool_use(name, path).model_dump_json()
    yield "langchain", json.dumps(tool_call(name, path))
    yield "langchain", AgentAction(name, {"path": path}, log="").model_dump_json()
    yield "langchain", AgentAction(name, path, log="").model_dump_json()


def conforms(value, schema):
    jsonschema.validate(value, {"$ref": f"#/components/schemas/{schema}", "components": API["components"]})


class Frameworks(unittest.TestCase):
    def test_the_description_of_the_api_is_valid(self):
        openapi_spec_validator.validate(API)

    def test_real_payloads_get_their_verdicts_from_the_command_and_the_endpoint(self):
        headers = {"Authorization": "Bearer " + os.environ["RAVELIN_TOKEN"], "Content-Type": "application/json"}
        for name, path, verdict in CALLS:
            for adapter, payload in payloads(name, path):
                body = {"adapter": adapter, "call": json.loads(payload)}
                conforms(body, "Question")
                request = urllib.request.Request(os.environ["RAVELIN_URL"] + "/v1/evaluate", json.dumps(body).encode(), headers)
                command = subprocess.run([BINARY, "evaluate", "--adapter", adapter], input=payload, capture_output=True, text=True)
                with self.subTest(payload), urllib.request.urlopen(request) as response:
                    for answer in (json.load(response), json.loads(command.stdout)):
                        conforms(answer, "Answer")
                        self.assertEqual(answer["verdict"], verdict)

    def test_each_recipe_runs_only_what_is_allowed(self):
        def work(path: str) -> str:
            """Stands for any tool."""
            return "ran"

        for name, path, verdict in CALLS:
            contents = [
                recipes["run_openai"](chat_call(name, path), {name: work})["content"],
                recipes["run_anthropic"](tool_use(name, path), {name: work})["content"],
                recipes["run_langchain"](tool_call(name, path), {name: tool(name)(work)}).content,
            ]
            for content in contents:
                self.assertRegex(content, "^ran$" if verdict == "allow" else "^Ravelin ")


if __name__ == "__main__":
    unittest.main()
