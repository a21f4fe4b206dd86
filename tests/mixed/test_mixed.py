"""Node, Python and C on one table and one saved run. `cargo xtask test python-mixed` builds the other two."""

import asyncio
import json
import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
import services
from databases import Database

import ritenta
from ritenta import Failure, Policy
from ritenta.idempotency import (
    IdempotencyMiddleware,
    KeyInProgress,
    KeyMismatch,
    OutcomeUnknown,
    ResultNotStored,
    StoreUnavailable,
    once,
)

HERE = Path(__file__).parent
TARGET = "/pay/caf%C3%A9%2F1?b=2&a=%201"
RESULT = {"total": 1.5, "note": "é\n😀", "items": [None, True]}


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    return Database.create(request.param, tmp_path, lambda: request.getfixturevalue("postgres"))


@pytest.fixture(scope="session")
def postgres():
    with services.start("postgres") as service:
        yield service


def start(*command):
    environment = os.environ | {"PYTHONPATH": str(HERE.parents[1] / "bindings-python/tests")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    return subprocess.Popen(command, cwd=os.environ["RITENTA_NODE_FOLDER"], env=environment, **pipes)


def node(*arguments):
    return json.loads(start("node", HERE / "peer.mjs", *arguments).communicate()[0])


def python_http(database, key, target, body):
    async def app(_scope, _receive, send):
        await send({"type": "http.response.start", "status": 202, "headers": [(b"X-By", b"pyth\xf3n")]})
        await send({"type": "http.response.body", "body": b"\xfe\x00"})

    async def main():
        transport = httpx.ASGITransport(IdempotencyMiddleware(app, store=database.store(), scope=lambda _: "é"))
        async with httpx.AsyncClient(transport=transport, base_url="http://shop.invalid") as client:
            return await client.post(target, content=body, headers={"Idempotency-Key": key})

    response = asyncio.run(main())
    headers = {name.decode().lower(): value.decode("latin-1") for name, value in response.headers.raw}
    return [response.status_code, headers, list(response.content)]


def node_http(database, *request):
    return node("http", database.address, *request)


def python_once(database, key, payload, result):
    try:
        return once(database.store(), key, lambda _: result, payload=payload, scope="é", at_most_once=False)
    except (KeyInProgress, KeyMismatch, OutcomeUnknown, ResultNotStored) as error:
        return type(error).__name__


def node_once(database, key, payload, result):
    return node("once", database.address, key, payload, json.dumps(result))


def test_eight_processes_racing_for_a_thousand_keys_make_a_thousand_effects(database):
    keys, racers = [f"k{number}" for number in range(1000)], []
    for pair in range(4):
        # Two pairs go through the keys in one order and meet on each. The others come at them from both ends.
        shuffled = random.Random(max(pair, 1)).sample(keys, len(keys))
        order, other = json.dumps(shuffled), json.dumps(shuffled if pair < 2 else shuffled[::-1])
        racers.append(start("node", HERE / "peer.mjs", "race", database.address, f"node {pair}", order))
        racers.append(start(sys.executable, HERE / "racer.py", database.address, f"python {pair}", other))
    assert [racer.stdout.readline() for racer in racers] == ["ready\n"] * 8
    for racer in racers:
        print("go", file=racer.stdin, flush=True)
    results = [json.loads(racer.communicate()[0]) for racer in racers]

    effects = database.query("SELECT key, worker FROM charges")
    assert len(effects) == 1000
    assert results == [{key: {"by": worker} for key, worker in effects}] * 8


@pytest.mark.parametrize(("first", "second"), [(node_once, python_once), (python_once, node_once)])
def test_each_replays_the_others_result(database, first, second):
    assert first(database, "k", "é😀", RESULT) == second(database, "k", "é😀", "ran twice") == RESULT
    assert second(database, "k", "another", "ran twice") == "KeyMismatch"


@pytest.mark.parametrize(("first", "second"), [(node_http, python_http), (python_http, node_http)])
def test_each_replays_the_others_reply(database, first, second):
    status, headers, body = first(database, '"k"', TARGET, "é")
    replayed = second(database, "k", TARGET, "é")
    assert (replayed[0], replayed[2]) == (status, body)
    assert replayed[1].items() >= (headers | {"idempotent-replayed": "true"}).items()
    assert second(database, "k", TARGET, "e")[0] == 422


def load(database, version, start=""):
    """Runs a sample of the table, from this text on."""
    name = f"idempotency-v{version}-{'sqlite' if database.is_sqlite else 'postgres'}.sql"
    script = (HERE.parent / "fixtures" / name).read_text(encoding="utf-8")
    with database.connect() as connection:
        (connection.executescript if database.is_sqlite else connection.execute)(script[script.index(start) :])


def test_eight_workers_that_start_together_upgrade_a_table_of_version_1(database):
    load(database, 1)
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda run: run(database, "unknown", "amount=5", "ran twice"), [node_once, python_once] * 4)
    assert list(answers) == ["OutcomeUnknown"] * 8


def test_a_claim_that_an_older_worker_writes_after_the_upgrade_is_understood(database):
    assert database.store().unknown() == []
    load(database, 1, "INSERT INTO")
    assert node_once(database, "unknown", "amount=5", "ran twice") == "OutcomeUnknown"


def test_a_role_that_may_not_upgrade_the_table_is_told_what_to_run(postgres, tmp_path):
    database = Database.create("postgres", tmp_path, lambda: postgres)
    load(database, 1)
    [(schema,)] = database.query("SELECT current_schema()")
    database.query(f"CREATE ROLE {schema} LOGIN; GRANT USAGE ON SCHEMA {schema} TO {schema}")
    database.query(f"GRANT SELECT, INSERT, UPDATE, DELETE ON ritenta_idempotency TO {schema}")
    limited = Database(database.address.replace("postgres@", f"{schema}@"))
    with pytest.raises(StoreUnavailable) as refused:
        python_once(limited, "unknown", "amount=5", "ran twice")
    [named] = [word for word in str(refused.value.__cause__).split() if word.endswith(".sql")]
    script = (Path(ritenta.__file__).parents[1] / named).read_text()
    assert script == (Path(os.environ["RITENTA_NODE_FOLDER"]) / "node_modules" / named).read_text()
    database.query(script)
    assert python_once(limited, "unknown", "amount=5", "ran twice") == "OutcomeUnknown"


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(("run_once", "post"), [(node_once, node_http), (python_once, python_http)])
def test_a_table_of_each_version_still_opens(database, run_once, post, version):
    load(database, version)
    assert run_once(database, "unknown", "amount=5", "ran twice") == "OutcomeUnknown"
    assert run_once(database, "running", "amount=5", "ran twice") == "KeyInProgress"
    assert [(each.key, each.since.timestamp()) for each in database.store().unknown()] == [("unknown", 1_700_000_000)]
    assert run_once(database, "done", "amount=5", "ran twice") == {"receipt": "é1"}
    assert run_once(database, "too-large", "amount=5", "ran twice") == "ResultNotStored"
    assert run_once(database, "abandoned", "amount=5", "taken over") == "taken over"
    status, headers, body = post(database, "reply", "/pay?v=1", "amount=5")
    assert (status, headers["location"], bytes(body)) == (201, "/receipts/1", b"paid")


@pytest.mark.parametrize("jitter", ["equal", "decorrelated", "±20%"])
def test_a_run_saved_in_node_and_resumed_in_python_and_then_c_gives_the_waits_of_an_unbroken_run(jitter):
    policy, seed = Policy(max_attempts=10, initial_delay="1.5s", multiplier=1.5, jitter=jitter), 2**64 - 7
    saved = node("save", policy.to_json(), str(seed), "3")
    waits = [round(wait * 1000) for wait in saved["waits"]]

    run, now = policy.resume(saved["text"], now=0), 0
    assert run.idempotency_key == saved["key"]
    while len(waits) < 6:
        if (step := run.next(now)).action == "wait":
            now += step.delay
        else:
            waits.append(round(run.record(Failure("refused"), now).delay * 1e6))

    waits += map(
        int, subprocess.check_output([os.environ["RITENTA_RESUME_PROGRAM"], policy.to_json(), run.save()]).split()
    )
    assert waits == [round(wait * 1e6) for wait in policy.schedule(seed=seed)]
    assert len(waits) == 9
