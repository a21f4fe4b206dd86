"""An effect outside the database happens once, whatever the store or the caller does."""

import asyncio
import gc
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext

import psycopg
import pytest
import services
import trio
from databases import REPEATABLE, Database

import ritenta
from ritenta.idempotency import KeyInProgress, LeaseLost, OutcomeUnknown, StoreUnavailable, once, once_async


def never(_claim):
    pytest.fail("the work must not run")


def patiently(*arguments, **options):
    return once(*arguments, wait="40s", **options)


@contextmanager
def locked(database):
    with database.connect() as connection:
        connection.execute("BEGIN IMMEDIATE" if database.is_sqlite else "BEGIN; LOCK ritenta_idempotency")
        yield
        connection.execute("ROLLBACK")


@pytest.fixture
def postgres_database(postgres, tmp_path):
    return Database.create("postgres", tmp_path, lambda: postgres)


def test_work_past_its_lease_is_recorded_and_work_after_a_takeover_is_a_rerun(database, store):
    def late(claim):
        database.end_leases()
        return claim.rerun

    def replaced(claim):
        database.end_leases()
        assert once(store, claim.request_key, lambda successor: successor.rerun, **REPEATABLE) is True

    assert once(store, "late", late) is once(store, "late", never) is False
    with pytest.raises(LeaseLost):
        once(store, "replaced", replaced, **REPEATABLE)


def test_a_rerun_that_raises_frees_its_key_and_the_next_worker_still_hears_of_the_first(database, store):
    reruns = []

    def look_up(claim):
        reruns.append(claim.rerun)
        raise LookupError

    def first(_claim):
        database.end_leases()
        for _ in range(2):
            with pytest.raises(LookupError):
                once(store, "k", look_up, **REPEATABLE)

    with pytest.raises(LeaseLost):
        once(store, "k", first, **REPEATABLE)
    assert reruns == [True, True]


def test_a_store_that_is_busy_as_the_work_returns_is_tried_until_it_answers(database):
    store, is_locked = database.store(timeout="50ms"), threading.Event()

    def block():
        with locked(database):
            is_locked.set()
            time.sleep(0.4)

    with ThreadPoolExecutor(1) as pool:
        assert once(store, "k", lambda _: pool.submit(block) and is_locked.wait(30))
    assert once(store, "k", never)


def test_a_record_is_completed_after_its_caller_has_been_told_to_come_back(postgres, postgres_database):
    store = postgres_database.store()
    try:
        with pytest.raises(LeaseLost):
            once(store, "k", lambda _: postgres.tell("stop") or "done", lease="100ms")
    finally:
        postgres.tell("start")
    assert patiently(store, "k", never) == "done"


@pytest.mark.parametrize("is_freed", [True, False], ids=["for a while", "for good"])
def test_a_transaction_that_cannot_begin_never_frees_the_key(database, is_freed):
    store, began, go_on = database.store(max_connections=1, timeout="50ms"), threading.Event(), threading.Event()

    def hog(claim):
        claim.transaction()
        began.set()
        go_on.wait(0.2 if is_freed else 60)

    def work(claim):
        pool.submit(once, store, "hog", hog)
        began.wait(30)
        database.charge(claim.transaction(), claim.request_key)

    with ThreadPoolExecutor(1) as pool:
        try:
            with nullcontext() if is_freed else pytest.raises(LeaseLost):
                once(store, "k", work)
        finally:
            go_on.set()
    with nullcontext() if is_freed else pytest.raises(OutcomeUnknown):
        patiently(store, "k", never)
    assert database.charges == ["k"] * is_freed


def test_a_lease_is_renewed_while_the_work_runs_and_no_longer_than_renew_for(database, store):
    def lease_end():
        return database.query("SELECT lease_until FROM ritenta_idempotency")[0][0]

    def work(_):
        first = lease_end()
        while lease_end() == first:
            time.sleep(0.01)
        time.sleep(1.2)
        assert first < lease_end() <= first + 800_000
        return once(store, "k", lambda claim: claim.rerun, **REPEATABLE)

    with pytest.raises(LeaseLost):
        once(store, "k", work, lease="200ms", renew_for="600ms", **REPEATABLE)
    assert once(store, "k", never) is True


def test_a_living_worker_keeps_its_key_past_its_lease_and_an_open_transaction_past_its_idle_limit(database, store):
    def work(claim):
        time.sleep(1.5)
        # A store of its own stands for another process.
        waiting.append(pool.submit(patiently, database.store(timeout="1s"), "k", never))
        database.charge(claim.transaction(), claim.request_key)
        time.sleep(6.5)
        return "done"

    waiting = []
    with ThreadPoolExecutor(1) as pool:
        assert (once(store, "k", work, lease="1s"), waiting[0].result(), database.charges) == ("done", "done", ["k"])


def test_work_that_raises_never_runs_again_until_its_key_is_released(store, caplog):
    def work(_):
        assert not store.release("a\nb", "k"), "its worker still holds it"
        raise LookupError

    with pytest.raises(LookupError):
        once(store, "k", work, scope="a\nb")
    [(line, fix)] = [message.split(" fix=") for message in caplog.messages]
    assert (line, "at_most_once=False" in fix) == ('ritenta event=outcome-unknown scope="a\\nb" key="k"', True)
    for at_most_once in (True, False):
        with pytest.raises(OutcomeUnknown, match=r"claim\.release\(\).*at_most_once=False") as raised:
            once(store, "k", never, scope="a\nb", at_most_once=at_most_once)
    assert not ritenta.transient(raised.value)
    assert [store.release(scope, "k") for scope in ("bob", "a\nb", "a\nb")] == [False, True, False]
    assert once(store, "k", lambda _: 1, scope="a\nb") == 1
    assert not store.release("a\nb", "k"), "it is completed"


def test_an_unknown_outcome_shows_with_no_logging_set_up(tmp_path):
    code = "import sys; from ritenta.idempotency import *; once(SqliteStore(sys.argv[1]), 'k', lambda _: 1 / 0)"
    ran = subprocess.run(
        [sys.executable, "-c", code, tmp_path / "keys.db"], capture_output=True, text=True, check=False
    )
    assert ran.stderr.count("event=outcome-unknown") == 1


def test_unknown_outcomes_outlast_a_short_retention_are_listed_in_pages_and_replay_what_resolves_them(store):
    def charge(claim):
        passed_on.append(claim.key)
        raise LookupError

    passed_on, started = [], time.time()
    for key in "abcdef":
        with pytest.raises(LookupError):
            once(store, key, charge, scope="ann", retention="1ms", at_most_once=key != "f")
    pages = [store.unknown(limit=2)]
    while pages[-1]:
        pages.append(store.unknown(limit=2, after=pages[-1][-1]))
    assert ["".join(each.key for each in page) for page in pages] == ["ab", "cd", "e", ""]
    assert [each.provider_key for page in pages for each in page] == passed_on[:5]
    assert started - 0.002 <= pages[0][0].since.timestamp() <= time.time()

    assert [store.resolve("ann", "a", result) for result in ({"paid": 5}, 6)] == [True, False]
    assert once(store, "a", never, scope="ann") == {"paid": 5}
    assert [each.key for each in store.unknown()] == list("bcde")


def test_a_database_that_never_answers_does_not_hang_a_call(postgres_database):
    store = postgres_database.store(timeout="200ms")
    once(store, "makes the table", lambda _: None)
    with locked(postgres_database), pytest.raises(StoreUnavailable) as raised:
        once(store, "k", never)
    assert isinstance(raised.value.__cause__, TimeoutError)


def test_a_record_s_commit_waits_for_the_disk_where_the_server_s_commits_do_not(postgres_database):
    store = Database(f"{postgres_database.address}%20-csynchronous_commit%3Doff").store()
    store.purge()
    postgres_database.query(
        """CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN INSERT INTO charges VALUES (current_setting(''synchronous_commit'')); RETURN NULL; END';
        CREATE TRIGGER noted AFTER INSERT OR UPDATE ON ritenta_idempotency FOR EACH ROW EXECUTE FUNCTION note()"""
    )
    shown = once(store, "k", lambda claim: claim.transaction().execute("SHOW synchronous_commit").fetchall())
    assert (shown, postgres_database.charges) == ([["off"]], ["on", "on"])


def test_a_cancelled_caller_leaves_its_work_to_finish_for_the_retry(store):
    effects, began, go_on = [], threading.Event(), threading.Event()

    def charge():
        began.set()
        go_on.wait(30)
        effects.append("charged")
        return "receipt"

    async def under_asyncio():
        call = asyncio.ensure_future(once_async(store, "asyncio", lambda _: asyncio.to_thread(charge)))
        await asyncio.to_thread(began.wait, 30)
        call.cancel()
        await asyncio.wait([call])
        go_on.set()
        return await asyncio.to_thread(patiently, store, "asyncio", never)

    async def under_trio():
        async def work(_):
            return await trio.to_thread.run_sync(charge, abandon_on_cancel=True)

        async with trio.open_nursery() as nursery:
            nursery.start_soon(once_async, store, "trio", work)
            await trio.to_thread.run_sync(began.wait, 30)
            nursery.cancel_scope.cancel()
        go_on.set()
        return await trio.to_thread.run_sync(patiently, store, "trio", never)

    assert asyncio.run(under_asyncio()) == "receipt"
    began.clear(), go_on.clear()
    assert (trio.run(under_trio), effects) == ("receipt", ["charged"] * 2)


@pytest.mark.parametrize("at_most_once", [False, True])
def test_work_that_is_itself_cut_short_does_not_free_its_key(store, at_most_once):
    async def main():
        began = asyncio.Event()

        async def work(_):
            began.set()
            await asyncio.sleep(60)

        call = asyncio.ensure_future(once_async(store, "k", work, at_most_once=at_most_once))
        await began.wait()
        call.cancel()

    asyncio.run(main())
    if at_most_once:
        with pytest.raises(OutcomeUnknown):
            patiently(store, "k", never)
    else:
        time.sleep(0.2)
        with pytest.raises(KeyInProgress):
            once(store, "k", never)


def test_a_thousand_calls_share_a_few_threads(database):
    store, before, counts = database.store(timeout=100), threading.active_count(), []

    async def work(claim):
        counts.append(threading.active_count())
        if claim.request_key.endswith("0"):
            await claim.in_transaction(lambda connection: database.charge(connection, claim.request_key))

    async def main():
        await asyncio.gather(*(once_async(store, f"k{each}", work) for each in range(1000)))

    asyncio.run(main())
    assert len(counts) == 1000
    assert max(counts) - before <= 31


def test_claims_that_have_ended_leave_nothing_behind_however_long_their_lease(store):
    def objects_after(prefix):
        for number in range(300):
            once(store, f"{prefix}{number}", lambda _: None, lease="1h")
        gc.collect()
        return len(gc.get_objects())

    before = objects_after("a")
    assert objects_after("b") - before < 300


def crowd(database, store, count, **terms):
    """Calls that nobody retries, half of them with a transaction. Any error fails the test."""

    def work(claim):
        if int(claim.request_key) % 2:
            database.charge(claim.transaction(), claim.request_key)
        time.sleep(0.002)
        return claim.request_key

    with ThreadPoolExecutor(8) as pool:
        keys = [str(each) for each in range(count)]
        assert list(pool.map(lambda key: once(store, key, work, **terms), keys)) == keys
    assert database.charges == sorted(keys[1::2])


@pytest.mark.parametrize("level", ["read committed", "repeatable read", "serializable"])
def test_every_isolation_level_records_all_work_and_stays_the_work_s_own(postgres_database, level):
    setting = level.replace(" ", "%5C%20")
    store = Database(f"{postgres_database.address}%20-cdefault_transaction_isolation%3D{setting}").store()
    crowd(postgres_database, store, 400)

    def slow(claim):
        [(shown,)] = claim.transaction().execute("SHOW transaction_isolation").fetchall()
        time.sleep(0.2)
        return shown

    assert once(store, "slow", slow, lease="60ms") == level


def test_pgbouncer_in_transaction_mode_records_all_work_and_keeps_no_setting(postgres, postgres_database):
    [(schema,)] = postgres_database.query("SELECT current_schema()")
    with services.start("pgbouncer", postgres.url, schema) as bouncer:
        crowd(postgres_database, Database(bouncer.url).store(), 400)
        with psycopg.connect(bouncer.url, autocommit=True, prepare_threshold=None) as other:
            assert {other.execute("SHOW lock_timeout").fetchone() for _ in range(8)} == {("0",)}
