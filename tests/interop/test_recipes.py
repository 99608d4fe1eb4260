"""The recipes of docs/decision-api.md and the adapters, with each framework's own types."""

import json
import re
import subprocess
import urllib.request

import jsonschema
import pytest
import yaml
from anthropic.types import ToolUseBlock
from harness import RAVELIN, ROOT, TOKEN
from langchain_core.agents import AgentAction
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from openai.types.chat import ChatCompletionMessageFunctionToolCall
from openai.types.responses import ResponseFunctionToolCall

API = yaml.safe_load((ROOT / "docs/openapi.yaml").read_text())

pytestmark = pytest.mark.parametrize(
    ("name", "path", "verdict"),
    [
        ("read_file", "notes é.txt", "allow"),
        ("write_file", "notes.txt", "require_approval"),
        ("read_file", "~/.ssh/id_rsa", "deny"),
    ],
)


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


def test_real_payloads_get_answers_as_the_openapi_file_describes_them(scratch, name, path, verdict):
    url = scratch.serve("--policy", scratch.policy()) + "/v1/evaluate"
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
    for adapter, payload in payloads(name, path):
        body = {"adapter": adapter, "call": json.loads(payload)}
        conforms(body, "Question")
        command = [RAVELIN, "evaluate", "--policy", scratch.policy(), "--adapter", adapter]
        printed = subprocess.run(command, input=payload, env=scratch.env, capture_output=True, text=True, check=False)
        with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)) as response:
            for answer in (json.load(response), json.loads(printed.stdout)):
                conforms(answer, "Answer")
                assert answer["verdict"] == verdict, payload


def test_each_recipe_runs_only_what_is_allowed(scratch, monkeypatch, name, path, verdict):
    monkeypatch.setenv("RAVELIN_URL", scratch.serve("--policy", scratch.policy()))
    monkeypatch.setenv("RAVELIN_TOKEN", TOKEN)
    recipes = {}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs/decision-api.md").read_text(), re.DOTALL):
        exec(block, recipes)

    def work(path: str) -> str:
        """Stands for any tool."""
        return f"ran on {path}"

    for content in (
        recipes["run_openai"](chat_call(name, path), {name: work})["content"],
        recipes["run_anthropic"](tool_use(name, path), {name: work})["content"],
        recipes["run_langchain"](tool_call(name, path), {name: tool(name)(work)}).content,
    ):
        assert content.startswith("ran on" if verdict == "allow" else "Ravelin ")
