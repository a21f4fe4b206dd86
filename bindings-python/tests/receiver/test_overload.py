"""A living worker keeps its key, however busy the user's work keeps the store."""

import asyncio
import os
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

import psycopg
import pytest
from databases import Database

from ritenta.idempotency import LeaseLost, StoreUnavailable, once, once_async

FULL_SECONDS = int(os.environ.get("RITENTA_OVERLOAD_SECONDS", "0"))
"""The run has default terms if it is given a length. Otherwise every time in it is a fifth as long."""
POOL_SIZE = 10


@pytest.fixture
def postgres_database(postgres, tmp_path):
    return Database.create("postgres", tmp_path, lambda: postgres)


def transactions_that_fill(database):
    return 1 if database.is_sqlite else POOL_SIZE


def test_work_keeps_its_key_beside_transactions_that_fill_the_store_past_its_lease(database, store):
    # A store of its own stands for another process.
    operator, began, finish = database.store(), threading.Event(), threading.Event()

    def hog(claim):
        database.charge(claim.transaction(), claim.request_key)
        time.sleep(4)

    with ThreadPoolExecutor(20) as pool:
        living = pool.submit(once, store, "living", lambda _: began.set() or finish.wait(60), lease="2s")
        began.wait(30)
        for number in range(transactions_that_fill(database)):
            pool.submit(once, store, f"hog {number}", hog)
        time.sleep(3)
        releases = [pool.submit(operator.release, "", "living") for _ in range(5)]
        found = operator.unknown(), any(each.result() for each in releases)
        finish.set()
    assert (found, living.result()) == (([], False), True)


def test_a_result_that_waits_for_a_connection_keeps_its_key(postgres_database):
    store, is_full, finish = postgres_database.store(max_connections=1), threading.Event(), threading.Event()

    def hog(claim):
        claim.transaction()
        is_full.set()
        finish.wait(60)

    def work(_):
        pool.submit(once, store, "hog", hog)
        return is_full.wait(30)

    with ThreadPoolExecutor(2) as pool:
        call = pool.submit(once, store, "k", work, lease="1500ms")
        time.sleep(3)
        listed = postgres_database.store().unknown()
        finish.set()
    assert (listed, call.result()) == ([], True)


@pytest.mark.parametrize("hangs_in", ["its own code", "a statement"])
def test_transactions_that_hang_past_renew_for_are_ended_and_write_no_more(database, store, hangs_in):
    wake, terms = threading.Event(), {"lease": "300ms", "renew_for": "600ms"}

    def hang(connection):
        database.charge(connection, "hung")
        if hangs_in == "a statement" and not database.is_sqlite:
            with suppress(psycopg.OperationalError):
                connection.execute("SELECT pg_sleep(25)")
        wake.wait(25)
        with suppress(sqlite3.Error, psycopg.Error):
            database.charge(connection, "woken")

    def charge(connection):
        database.charge(connection, "next")

    async def main():
        keys = [f"hung {number}" for number in range(transactions_that_fill(database))]
        calls = [once_async(store, key, lambda claim: claim.in_transaction(hang), **terms) for key in keys]
        hung = asyncio.gather(*calls, return_exceptions=True)
        await asyncio.sleep(2)
        try:
            await asyncio.wait_for(once_async(store, "next", lambda claim: claim.in_transaction(charge)), 20)
            await asyncio.sleep(2)  # One connection was enough for it, and the others began a little later.
        finally:
            wake.set()
        return await hung

    assert {type(end) for end in asyncio.run(main())} == {LeaseLost}
    assert database.charges == ["next"]


@pytest.mark.timeout(300)
def test_at_three_times_the_pool_s_capacity_no_living_key_is_listed_as_unknown(postgres_database):
    second, seconds = (1, FULL_SECONDS) if FULL_SECONDS else (0.2, 60)
    store, operator = postgres_database.store(timeout=10 * second), postgres_database.store()
    began, living, listed, calls = [], set(), set(), []

    def work(claim):
        """It calls a provider and then keeps a connection for 2 s, so the pool can serve five a second."""
        began.append(claim.request_key)
        living.add(claim.request_key)
        try:
            time.sleep(8 * second)
            postgres_database.charge(claim.transaction(), claim.request_key)
            time.sleep(2 * second)
        finally:
            living.remove(claim.request_key)

    def call(key):
        with suppress(StoreUnavailable, LeaseLost):
            once(store, key, work, lease=15 * second)

    def look():
        listed.update(each.key for each in operator.unknown(limit=1000) if each.key in living)

    with ThreadPoolExecutor(15 * seconds) as pool:
        for tick in range(seconds):
            calls += [pool.submit(call, f"{tick} {number}") for number in range(15)]
            time.sleep(second)
            look()
        while wait(calls, second).not_done:
            look()
    print(f"{len(calls)} calls, {len(began)} began, {len(postgres_database.charges)} committed")
    assert len(began) > 2 * POOL_SIZE
    assert ([each.exception() for each in calls if each.exception()], listed) == ([], set())
