"""Runs each Python block of the README and the docs by itself, in virtual time."""

import ast
import asyncio
import inspect
import re
import subprocess
import sys
from pathlib import Path

import celery
import httpx
import psycopg
import pytest
import requests
from celery.contrib.testing.worker import start_worker
from databases import Database
from fastapi import FastAPI
from fastapi.testclient import TestClient
from scripted import Flaky
from servers import answering

import ritenta

ROOT = Path(__file__).parents[3]
PAGES = [ROOT / "README.md", ROOT / "bindings-python/README.md", *sorted(ROOT.glob("docs/**/*.md"))]
PAGES.remove(ROOT / "docs/recipes/agents.md")  # Its frameworks are installed, and it is run, in tests/stack/python.
PAGES.remove(ROOT / "docs/recipes/payment.md")  # Its blocks import each other, and test_payment.py runs them together.
BLOCKS = {
    f"{page.relative_to(ROOT)}:{number}": code
    for page in PAGES
    for number, code in enumerate(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S), 1)
}


@pytest.fixture
def prelude(faults, postgres, redis_server, tmp_path, monkeypatch):
    """The names that a block may use without defining them."""
    monkeypatch.chdir(tmp_path)
    database = Database.create("postgres", tmp_path, lambda: postgres)
    database.query("CREATE TABLE accounts (id int, cents int)")
    jobs = Flaky({"state": "queued"}, {"state": "done"})
    return {
        "__name__": tmp_path.name,
        "ritenta": ritenta,
        "httpx": httpx,
        "requests": requests,
        "url": faults.script({"gemini": "minute"}, {"gemini": "ok"}).url,
        "openai_url": faults.script({"openai": "rate-limit"}, {"openai": "ok"}).url,
        "DATABASE_URL": database.address,
        "REDIS_URL": redis_server.url,
        "gemini_stream_url": faults.script(*({"stream": "gemini", "fail": fail} for fail in ("quota", "error"))).url,
        "openai_stream_url": faults.script({"stream": "chat", "fail": "error"}, {"stream": "chat"}).url,
        "consume": Flaky(ConnectionResetError, None),
        "rows": range(20),
        "upload": lambda row: row,
        "api_key": "test",
        "app": FastAPI(),
        "body": b"{}",
        "key": "order-1",
        "prompt": "Say hello.",
        "text": '{"initialDelay": "2s"}',
        "purge": Flaky(ConnectionRefusedError, 3),
        "fetch_job": lambda _name: jobs(),
        "charge": lambda claim: {"paid": claim.key},
        "user_of": lambda _scope: "alice",
    }


@pytest.mark.usefixtures("virtual_clock")
@pytest.mark.parametrize("place", BLOCKS)
def test_a_block_runs(place, prelude):
    outcome = eval(compile(BLOCKS[place], place, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), prelude)
    if inspect.iscoroutine(outcome):
        asyncio.run(outcome)


def block_with(text):
    return next(code for code in BLOCKS.values() if text in code)


@pytest.mark.usefixtures("virtual_clock")
def test_the_failover_recipe_passes_both_of_geminis_models_and_gives_one_answer(prelude, capsys):
    exec(block_with('flash-lite-latest", "gpt-5"'), prelude)
    assert capsys.readouterr().out == "Hello world"


def test_the_fastapi_recipe_streams_one_answer_and_gives_a_status_when_none_begins(prelude, faults):
    limited = {"status": 429, "headers": {"retry-after": "600"}}
    script = faults.script({"stream": "chat", "fail": "error"}, {"stream": "chat"}, limited)
    exec(block_with("StreamingResponse("), names := prelude | {"openai_stream_url": script.url})
    with TestClient(names["app"]) as client:
        answer, refusal = (client.get("/chat?question=Hi") for _ in range(2))
    assert (answer.text, refusal.status_code, refusal.headers["retry-after"]) == ("Hello world", 429, "600")


def test_the_celery_recipe_retries_through_the_queue_with_one_key_even_after_a_deploy(prelude, faults, caplog):
    caplog.set_level("WARNING")  # The worker changes the root logger's level, and this puts it back afterwards.
    script = faults.script({"status": 502}, {"status": 429}, {"body": "delivered"})
    exec(block_with("Celery("), prelude)

    def deploy(**_):
        prelude["policy"] = prelude["policy"].replace(max_attempts=9)

    prelude["policy"] = ritenta.Policy(delays=["50ms", "50ms"])
    celery.signals.task_retry.connect(deploy)
    with prelude["queue"] as queue, start_worker(queue, perform_ping_check=False):
        assert prelude["deliver"].delay(script.url, {"paid": True}).get(timeout=60) == 200
    assert (script.count, len({request["headers"]["idempotency-key"] for request in script.requests})) == (3, 1)


def test_the_celery_recipe_waits_out_a_retry_after_of_an_hour_in_the_queue(prelude, faults, monkeypatch):
    script = faults.script({"status": 429, "headers": {"retry-after": "3600"}})
    exec(block_with("Celery("), prelude)
    deliver, retries = prelude["deliver"], []
    monkeypatch.setattr(deliver, "retry", lambda **given: retries.append(given) or celery.exceptions.Retry())
    deliver.apply((script.url, {}))
    deliver.apply(retries[0]["args"], retries[0]["kwargs"])
    assert ([given["countdown"] for given in retries], script.count) == ([1800, 1800], 1)


def test_a_user_gets_20_questions_a_day_however_many_attempts_they_take(prelude):
    exec(block_with("all_users"), prelude)
    with TestClient(prelude["app"]) as client:
        replies = [client.get("/ask?question=Hi", headers={"user": user}) for user in ["ann"] * 21 + ["bo"]]
    assert [reply.status_code for reply in replies] == [200] * 20 + [429, 200]
    assert round(int(replies[20].headers["retry-after"]) / 3600) == 24


@pytest.mark.usefixtures("virtual_clock")
def test_a_host_that_is_down_gets_no_more_webhooks_for_a_while_and_the_others_get_theirs(prelude, faults):
    exec(block_with("hosts.of"), prelude)
    down, deliver = faults.script({"status": 503}), prelude["deliver"]
    deliver(down.url, {"id": "1"})
    report = deliver(down.url, {"id": "2"})
    assert (report.reason, report.attempts, report.retry_after, down.count) == ("breaker", 0, 60, 5)
    with answering(200, {}, b"") as up:
        assert deliver(up, {"id": "3"}) is None


def test_the_health_route_of_a_new_instance_shows_the_fleets_open_breaker(prelude):
    old, started = dict(prelude), dict(prelude)
    for instance in (old, started):
        exec(block_with("degraded"), instance)
    assert asyncio.run(old["health"]())["status"] == "ok"
    with pytest.raises(ConnectionRefusedError):
        ritenta.retry(on=OSError, breaker=old["breaker"], initial_delay=0).call(Flaky(ConnectionRefusedError))
    assert asyncio.run(started["health"]())["status"] == "degraded"


def test_the_batch_recipe_labels_every_review_through_a_deadlock_and_a_second_run_makes_no_call(prelude, faults):
    def answer(text):
        return {"json": {"candidates": [{"content": {"parts": [{"text": text}]}}]}}

    exec(block_with("def label_all"), prelude)
    script = faults.script({"gemini": "overloaded"}, answer('{"mood": "odd"}'), answer('{"mood": "happy"}'))
    gemini = prelude["genai"].Client(api_key="test", http_options={"base_url": script.url})
    [table] = re.findall(r"^```sql\n(.*?)^```", (ROOT / "docs/recipes/batch.md").read_text("utf-8"), re.M | re.S)
    with psycopg.connect(prelude["DATABASE_URL"], autocommit=True) as database:
        database.execute(table + (ROOT / "tests/services/deadlock.sql").read_text("utf-8"))
        reviews = [{"id": number, "text": "Fine."} for number in range(120)]
        for _ in range(2):
            assert prelude["label_all"](reviews, gemini, prelude["DATABASE_URL"]) == []
            models = database.execute("DELETE FROM labels WHERE mood = 'happy' RETURNING model").fetchall()
            assert (len(models), models.count(("gemini-flash-latest",)), script.count) == (120, 2, 122)


def test_the_reconnect_recipe_outlasts_any_number_of_sessions_and_not_ten_quick_failures(prelude, virtual_clock):
    lengths = [61] * 15 + [0] * 99

    def consume():
        virtual_clock.advance(lengths.pop(0))
        raise ConnectionResetError

    with pytest.raises(ConnectionResetError):
        exec(block_with("reset_after="), prelude | {"consume": consume})
    # The last healthy session is the first of the ten attempts.
    assert len(lengths) == 99 - 9


def test_the_django_recipe_reads_and_writes_once_after_a_lost_connection(prelude):
    shop = [sys.executable, Path(__file__).with_name("django_shop.py"), prelude["DATABASE_URL"]]
    printed = subprocess.check_output(shop, input=block_with("close_old_connections"), text=True)
    assert printed.split() == ["100", "95", "90", "85"]


def test_the_guide_has_blocks_to_run():
    assert "docs/python.md:1" in BLOCKS
