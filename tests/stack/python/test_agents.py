"""Runs the recipes of docs/recipes/agents.md with the real frameworks, each against a second step that fails."""

import ast
import asyncio
import inspect
import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.filterwarnings("ignore")
PAGE = Path(__file__).parents[3] / "docs/recipes/agents.md"
BLOCKS = re.findall(r"^```python\n(.*?)^```", PAGE.read_text("utf-8"), re.M | re.S)


def answer(reason, **message):
    choice = {"index": 0, "finish_reason": reason, "message": {"role": "assistant", "content": None, **message}}
    return {"json": {"id": "demo", "object": "chat.completion", "created": 1, "model": "demo", "choices": [choice]}}


CALL = {"id": "call_1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
TOOL_CALL, SUNNY = answer("tool_calls", tool_calls=[CALL]), answer("stop", content="It is sunny.")


def run_block(text, script):
    """Runs the block that has this text, and gives how many times its tool ran."""
    runs = []

    def weather() -> str:
        """Looks outside."""
        runs.append(1)
        return "sun"

    (code,) = (block for block in BLOCKS if text in block)
    names = {"__name__": __name__, "url": script.url, "api_key": "none", "prompt": "Hi", "weather": weather}
    outcome = eval(compile(code, PAGE, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
    if inspect.iscoroutine(outcome):
        asyncio.run(outcome)
    return len(runs)


TOO_LONG = {"status": 400, "json": {"error": {"code": "context_length_exceeded", "message": "Too long."}}}


@pytest.mark.parametrize("failure", [{"status": 503}, {"openai": "rate-limit"}, {"openai": "no-credit"}, TOO_LONG])
def test_a_langchain_agent_fails_over_and_runs_its_tool_once(failure, faults_server, capsys):
    script = faults_server.script(TOOL_CALL, failure, SUNNY)
    assert (run_block("create_agent", script), capsys.readouterr().out) == (1, "It is sunny.\n")
    assert [b"gpt-5-mini" in request["body"] for request in script.requests] == [True, True, False]


def test_a_langchain_stream_survives_an_error_inside_a_200(faults_server, capsys):
    run_block("model.stream", faults_server.script({"stream": "chat", "fail": "error"}, {"stream": "chat"}))
    assert capsys.readouterr().out == "Hello world"


def test_pydantic_ai_repeats_only_the_step_that_failed(faults_server, capsys):
    script = faults_server.script(TOOL_CALL, {"status": 503}, SUNNY)
    assert (run_block("pydantic_ai", script), capsys.readouterr().out, script.count) == (1, "It is sunny.\n", 3)


def test_the_model_is_told_why_its_json_was_invalid(faults_server, capsys):
    script = faults_server.script(
        answer("stop", content='{"degrees": "warm"}'), answer("stop", content='{"degrees": 21}')
    )
    run_block("Forecast", script)
    assert capsys.readouterr().out == "21\n"
    assert [b"valid integer" in request["body"] for request in script.requests] == [False, True]
