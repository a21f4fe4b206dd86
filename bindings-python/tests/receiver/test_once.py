import asyncio
import hashlib
import os
import pickle
import sqlite3
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from databases import REPEATABLE, Database
from scripted import Flaky, each_library, run_async

import ritenta
from ritenta.idempotency import (
    KeyInProgress,
    KeyMismatch,
    LeaseLost,
    ResultNotStored,
    SqliteStore,
    StoreUnavailable,
    once,
    once_async,
)

MIB = 1024 * 1024


def never(_claim):
    pytest.fail("the work must not run")


def charging(database, then=lambda: "receipt"):
    def work(claim):
        database.charge(claim.transaction(), claim.request_key)
        return then()

    return work


@pytest.mark.parametrize("result", [None, "", 0, {"total": [1.5, "é\ud800\0"]}], ids=ascii)
def test_a_key_runs_once_and_everyone_gets_its_result(store, result):
    assert once(store, "k", lambda _: result, payload="é") == result
    assert once(store, "k", never, payload="é".encode()) == result


def test_the_first_caller_gets_the_result_as_the_others_will(store):
    assert once(store, "k", lambda _: {1: (2,)}) == once(store, "k", never) == {"1": [2]}


def test_another_payload_is_a_mismatch_and_another_scope_is_another_request(store):
    once(store, "k", lambda _: "alice's", payload=b"5", scope="alice")
    with pytest.raises(KeyMismatch):
        once(store, "k", never, payload=b"6", scope="alice")
    assert once(store, "k", lambda claim: claim.scope, payload=b"5", scope="bob") == "bob"


def test_a_key_in_progress_says_when_to_ask_again_and_a_retry_understands(store):
    def work(_):
        with pytest.raises(KeyInProgress) as busy:
            once(store, "k", never)
        return ritenta.classify_error(pickle.loads(pickle.dumps(busy.value))) == ritenta.Failure(
            "refused", retry_after=1
        )

    assert once(store, "k", work)


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_repeatable_work_that_raises_is_rolled_back_and_its_next_run_is_a_rerun(database, store, error):
    with pytest.raises(error):
        once(store, "k", charging(database, Flaky(error)), **REPEATABLE)
    assert (once(store, "k", lambda claim: claim.rerun, **REPEATABLE), database.charges) == (True, [])


def test_work_that_releases_its_key_is_rolled_back_whether_it_returns_or_raises_and_is_forgotten(database, store):
    def work(claim):
        claim.release()
        return charging(database, endings)(claim)

    endings = Flaky(LookupError, "not yet")
    with pytest.raises(LookupError):
        once(store, "k", work, payload="1")
    assert once(store, "k", work, payload="2") == "not yet"
    assert (once(store, "k", lambda claim: claim.rerun), database.charges) == (False, [])


def test_the_key_for_a_provider_differs_between_scopes_and_with_no_scope_is_the_request_s_own(store):
    ann, bob, none = (
        once(store, "cart-1", lambda it: [it.key, it.request_key], scope=each) for each in ("ann", "bob", "")
    )
    number = int.from_bytes(hashlib.sha256(b"ann\0cart-1").digest()[:16], "big")
    assert ann == [str(uuid.UUID(int=number & ~(0xF << 76 | 3 << 62) | 8 << 76 | 2 << 62)), "cart-1"]
    assert (bob[0] == ann[0], none) == (False, ["cart-1", "cart-1"])


def test_a_client_of_the_empty_scope_cannot_send_the_key_that_a_provider_has_for_another_scope(store):
    def passed_on(key, scope=""):
        return once(store, key, lambda claim: claim.key, scope=scope)

    anns, random = passed_on("cart-1", "ann"), str(uuid.uuid4())
    assert anns not in (passed_on(anns).lower(), passed_on(anns.upper()).lower())
    assert passed_on(random) == random


def test_a_caller_that_may_wait_gets_the_other_worker_s_result(store):
    def work(_):
        waiting.append(pool.submit(once, store, "k", never, wait="1m"))
        waiting.append(pool.submit(asyncio.run, once_async(store, "k", never, wait="1m")))
        with pytest.raises(KeyInProgress):
            once(store, "k", never, wait="100ms")
        return "done"

    waiting = []
    with ThreadPoolExecutor(2) as pool:
        assert [once(store, "k", work), *(each.result() for each in waiting)] == ["done"] * 3


def test_the_work_cannot_commit_without_its_record(database, store):
    def work(claim):
        with claim.transaction() as connection:
            database.charge(connection, "k")
        connection.commit()

    with pytest.raises((sqlite3.DatabaseError, psycopg.ProgrammingError)):
        once(store, "k", work)
    assert database.charges == []


def test_work_whose_transaction_has_failed_is_not_recorded_as_done(database, store):
    def work(claim):
        database.charge(claim.transaction(), "k")
        with pytest.raises((sqlite3.Error, psycopg.Error)):
            claim.transaction().execute("INSERT OR ROLLBACK INTO ritenta_idempotency SELECT * FROM ritenta_idempotency")

    with pytest.raises(LeaseLost):
        once(store, "k", work, **REPEATABLE)
    assert (once(store, "k", charging(database), **REPEATABLE), database.charges) == ("receipt", ["k"])


def test_a_claim_that_has_ended_has_no_transaction(store):
    claims = []
    once(store, "k", claims.append)
    with pytest.raises(RuntimeError, match="has ended"):
        claims[0].transaction()
    with pytest.raises(RuntimeError, match="has ended"):
        claims[0].release()


def test_work_that_outlasts_its_lease_commits_if_nobody_has_taken_the_key(database, store):
    once(store, "k", charging(database, lambda: time.sleep(0.2) or "late"), lease="100ms", renew_for="100ms")
    assert (once(store, "k", never), database.charges) == ("late", ["k"])


@pytest.mark.parametrize("ending", [LeaseLost, ValueError])
def test_a_holder_that_was_replaced_neither_completes_nor_releases(database, store, ending):
    def stale(claim):
        database.end_leases()
        once(store, "k", charging(database, lambda: "successor"), **REPEATABLE)
        return charging(database, Flaky(ValueError if ending is ValueError else "stale"))(claim)

    with pytest.raises(ending):
        once(store, "k", stale, **REPEATABLE)
    assert (once(store, "k", never), database.charges) == ("successor", ["k"])


def test_a_result_at_the_limit_is_kept_and_one_past_it_never_runs_again(store):
    assert once(store, "fits", lambda _: "x" * (MIB - 2)) == once(store, "fits", never)
    assert len(once(store, "large", lambda _: "x" * (MIB - 1))) == MIB - 1
    with pytest.raises(ResultNotStored):
        once(store, "large", never)


@pytest.mark.parametrize("result", [b"bytes", float("nan")])
def test_a_result_that_is_not_json_is_an_error_and_never_runs_again(database, store, result):
    for work in (charging(database, lambda: result), never):
        with pytest.raises(ResultNotStored):
            once(store, "k", work)
    assert database.charges == ["k"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"key": ""}, "1 to 255"),
        ({"key": "k" * 256}, "1 to 255"),
        ({"key": "clé"}, "printable ASCII"),
        ({"key": 7}, "must be text"),
        ({"scope": "s" * 1025}, "1024 bytes"),
        ({"scope": "a\0b"}, "NUL"),
        ({"scope": 7}, "must be text"),
        ({"payload": {"amount": 5}}, "bytes or text"),
        ({"lease": 0}, "lease must be above zero"),
        ({"renew_for": 0}, "renew_for must be above zero"),
        ({"at_most_once": "yes"}, "at_most_once must be"),
        ({"wait": "soon"}, "wait"),
        ({"store": "keys.db"}, "must be a SqliteStore"),
    ],
)
def test_bad_input_is_refused_before_the_work(tmp_path, given, message):
    with pytest.raises((TypeError, ValueError), match=message):
        once(**{"store": SqliteStore(tmp_path / "keys.db"), "key": "k", "work": never, **given})


def test_a_store_in_memory_is_refused():
    with pytest.raises(ValueError, match="needs a file"):
        SqliteStore(":memory:")


def test_keys_and_scopes_stay_text_in_sql(database, store):
    text = "'; DROP TABLE charges; -- ? %s"
    once(store, text.ljust(255), lambda _: 1, scope=text.ljust(1024))
    assert database.query("SELECT key, scope FROM ritenta_idempotency") == [(text.ljust(255), text.ljust(1024))]


def test_an_expired_key_is_forgotten(database, store):
    once(store, "k", lambda _: "old", payload="a")
    database.query("UPDATE ritenta_idempotency SET expires_at = 1")
    assert once(store, "k", lambda _: "new", payload="b") == "new"


def test_expired_records_are_purged_in_batches_and_a_newer_format_is_left_alone(database, store):
    once(store, "live", lambda _: 1)
    database.query(
        """INSERT INTO ritenta_idempotency (scope, key, format, fingerprint, owner, expires_at)
        WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 1200)
        SELECT '', 'k' || i, CASE i WHEN 0 THEN 3 ELSE 1 END, fingerprint, owner, 1 FROM n, ritenta_idempotency"""
    )
    once(database.store(), "a first claim purges", lambda _: 1)
    assert [store.purge() for _ in range(3)] == [500, 200, 0]
    with pytest.raises(StoreUnavailable) as refused:
        once(store, "k0", never)
    assert "needs a newer Ritenta" in str(refused.value.__cause__)


def test_sixteen_threads_on_two_connections_make_each_effect_once(database):
    store, keys = database.store(max_connections=2, timeout=60), [f"k{each:02}" for each in range(40)]
    patient = ritenta.retry(
        on=lambda error: isinstance(error, KeyInProgress) and ritenta.Failure(retry_after=0),
        delays=["5ms"],
        max_attempts="unlimited",
    )

    def worker(_):
        return [patient.call(once, store, key, charging(database, threading.get_ident)) for key in keys]

    with ThreadPoolExecutor(16) as pool:
        first, *others = pool.map(worker, range(16))
    assert (others, database.charges) == ([first] * 15, keys)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_has_connections_of_its_own(store):
    once(store, "parent", lambda _: 1)
    if (child := os.fork()) == 0:
        os._exit(once(store, "child", lambda _: 7))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == once(store, "child", never) == 7


def test_the_work_does_not_run_while_sqlite_cannot_be_opened(tmp_path):
    with pytest.raises(StoreUnavailable):
        once(SqliteStore(tmp_path / "absent" / "keys.db"), "k", never)


def test_postgres_going_down_never_repeats_an_effect(postgres, tmp_path):
    database = Database.create("postgres", tmp_path, lambda: postgres)
    store = database.store()
    once(store, "before", lambda _: 1)
    postgres.tell("restart")
    assert once(store, "before", never) == 1

    try:
        with pytest.raises(LeaseLost):
            once(store, "k", charging(database, lambda: postgres.tell("stop")), **REPEATABLE)
        with pytest.raises(StoreUnavailable):
            once(store, "other", never)
    finally:
        postgres.tell("start")
    database.end_leases()
    assert (once(store, "k", charging(database), **REPEATABLE), database.charges) == ("receipt", ["k"])


@each_library
def test_async_work_commits_with_its_record(database, store, library):
    async def work(claim):
        with pytest.raises(RuntimeError, match="in_transaction"):
            claim.transaction()
        await claim.in_transaction(lambda connection: database.charge(connection, claim.request_key))
        return outcomes()

    async def main():
        with pytest.raises(LookupError):
            await once_async(store, "k", work, **REPEATABLE)
        return await once(store, "k", work, **REPEATABLE), await once_async(store, "k", never)

    outcomes = Flaky(LookupError, "receipt")
    assert (run_async(library, main), database.charges) == (("receipt", "receipt"), ["k"])


def test_a_hundred_tasks_with_transactions_do_not_starve_each_other(database):
    store, keys = database.store(timeout=60), [f"k{each:03}" for each in range(100)]

    async def work(claim):
        await claim.in_transaction(lambda connection: database.charge(connection, claim.request_key))
        await asyncio.to_thread(int)

    async def main():
        await asyncio.gather(*(once_async(store, key, work) for key in keys))

    asyncio.run(main())
    assert database.charges == keys


def test_repeatable_work_that_cancels_itself_is_rolled_back_and_runs_again(database, store):
    async def work(claim):
        await claim.in_transaction(lambda connection: database.charge(connection, claim.request_key))
        asyncio.current_task().cancel()
        await asyncio.sleep(60)

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(once_async(store, "k", work, **REPEATABLE))
    once(store, "k", charging(database), wait="10s", **REPEATABLE)
    assert database.charges == ["k"]


def test_sync_once_refuses_work_that_returns_a_coroutine(store):
    with pytest.raises(TypeError, match="once_async"):
        once(store, "k", lambda _: asyncio.sleep(0))
    assert once(store, "k", lambda _: "ran") == "ran"
