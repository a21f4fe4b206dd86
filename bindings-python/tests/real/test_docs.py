"""Runs each Python block of the README and the docs by itself, in virtual time."""

import ast
import asyncio
import inspect
import json
import logging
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
PAGES.remove(ROOT / "docs/jobs/payment.md")  # Its blocks import each other, and test_payment.py runs them together.
BLOCKS = {
    f"{page.relative_to(ROOT)}:{number}": code
    for page in PAGES
    for number, code in enumerate(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S), 1)
}


@pytest.fixture
def prelude(faults, postgres, redis_server, tmp_path, monkeypatch):
    """The names that a block may use without defining them."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GEMINI_API_KEY", "test")
    monkeypatch.setenv("REDIS_URL", redis_server.url)
    monkeypatch.setattr(logging, "basicConfig", lambda **_: None)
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


FAULTS = json.loads((ROOT / "tests/services/recipe-faults.json").read_text())
TEXT = '{"mood": "happy"}'
WHOLE = {
    "json": {"choices": [{"message": {"content": TEXT}}], "candidates": [{"content": {"parts": [{"text": TEXT}]}}]}
}


def use_route(names, fault, _url):
    with TestClient(names["app"]) as client:
        is_get = any(route.path == "/ask" for route in names["app"].routes)
        reply = (
            client.get("/ask?question=Hi", headers={"user": "ann"}) if is_get else client.post("/api/ask", content="Hi")
        )
    assert reply.status_code == fault.get("status", 200)
    return "happy" in reply.text


def use_batch(names, _fault, url):
    names["save"] = lambda *_: None
    gemini = names["genai"].Client(api_key="test", http_options={"base_url": url})
    return names["label_all"]([{"id": 1, "text": "Fine."}], gemini, "") == []


# What marks each example that makes an HTTP request, and how it is used. That says whether its work got done.
USES = {
    "FastAPI()": use_route,
    "def label_all": use_batch,
    "hosts.of": lambda names, _, url: names["deliver"](url, {"id": "1"}) is None,
    "Celery(": lambda names, _, url: names["deliver"].apply((url, {})).successful(),
    "base_url": lambda *_: True,
}
REQUESTERS = [
    place
    for place, code in BLOCKS.items()
    if re.search("README|jobs|recipes", place) and any(mark in code for mark in USES)
]


def hurried(code):
    """Time limits are real, so the examples get short ones."""
    code = re.sub(r'attempt_timeout="\w+"', "attempt_timeout=1", code)
    return re.sub(r'"timeout": [\d_]+', '"timeout": 1000', re.sub(r"timeout=\d+", "timeout=1", code))


# A Python route is not told that its client has left.
@pytest.mark.parametrize("fault", [each for each in FAULTS if "leaves" not in each], ids=lambda each: each["name"])
@pytest.mark.parametrize("place", REQUESTERS)
def test_an_example_meets_a_fault(place, fault, prelude, faults, redis_server, monkeypatch, request):
    code, lasts = BLOCKS[place], fault.get("lasts", False)
    answer = {"stream": "gemini", "pieces": [TEXT]} if "_stream(" in code else WHOLE
    script = faults.script(fault["reply"], fault["reply"] if lasts else answer)
    redis_server.tell("flush")
    monkeypatch.setenv("GEMINI_BASE_URL", script.url)
    if "fleet" not in code:
        clock = request.getfixturevalue("virtual_clock")

        def pass_countdown(reason, **_):
            clock.advance(reason.when)

        celery.signals.task_retry.connect(pass_countdown)
        request.addfinalizer(lambda: celery.signals.task_retry.disconnect(pass_countdown))
    use = next(use for mark, use in USES.items() if mark in code)
    names = prelude | dict.fromkeys(["url", "openai_url", "gemini_stream_url", "openai_stream_url"], script.url)
    try:
        exec(hurried(code), names)
        is_done = use(names, fault, script.url)
    except Exception as error:
        if use is use_route or ritenta.report_of(error) is None:
            raise
        is_done = False
    targets = max(len(set(re.findall(r'"(gemini-flash[\w-]+|gpt-5[\w-]*)"', code))), 1)
    assert (is_done, script.count) == (not lasts, targets if lasts else 2)
    assert len({each["headers"].get("idempotency-key") for each in script.requests}) == 1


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
    # Replies go out in the order of arrival, so one review may get both of the bad ones.
    turns = ["gemini-flash-lite-latest", "gemini-flash-latest", "gemini-flash-lite-latest"]
    gemini = prelude["genai"].Client(api_key="test", http_options={"base_url": script.url})
    [table] = re.findall(r"^```sql\n(.*?)^```", (ROOT / "docs/jobs/batch.md").read_text("utf-8"), re.M | re.S)
    with psycopg.connect(prelude["DATABASE_URL"], autocommit=True) as database:
        database.execute(table + (ROOT / "tests/services/deadlock.sql").read_text("utf-8"))
        reviews = [{"id": number, "text": f"Order {number} was fine."} for number in range(120)]
        for _ in range(2):
            assert prelude["label_all"](reviews, gemini, prelude["DATABASE_URL"]) == []
            saved = database.execute("DELETE FROM labels WHERE mood = 'happy' RETURNING review, model").fetchall()
            requests_made = script.requests
            assert (len(saved), len(requests_made)) == (120, 122)
            for review, model in saved:
                paths = [each["path"] for each in requests_made if f"Order {review} ".encode() in each["body"]]
                asked = [re.search(r"models/(.*):", path)[1] for path in paths]
                assert (asked, model) == (turns[: len(asked)], asked[-1])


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
