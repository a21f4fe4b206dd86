"""The work that a page of unknown outcomes takes does not grow with the table."""

import sqlite3
import time

import pytest

from ritenta.idempotency import _libpq


def fill(database, first, last):
    """Four keys share each millisecond, and their times within it are in the opposite order to their names."""
    blob = "zeroblob({})" if database.is_sqlite else "decode(repeat('00', {}), 'hex')"
    database.query(
        f"""INSERT INTO ritenta_idempotency
            (scope, key, format, fingerprint, owner, lease_until, expires_at, at_most_once)
        WITH RECURSIVE numbers (n) AS (SELECT {first} UNION ALL SELECT n + 1 FROM numbers WHERE n < {last})
        SELECT 'ann', CAST(1000000 + n AS text), 2, {blob.format(32)}, {blob.format(16)},
            {int(time.time() // 86400 - 1) * 86400 * 10**6} + n / 4 * 1000 + 999 - n + n / 4 * 4, {2**62}, 1
        FROM numbers"""
    )


@pytest.fixture
def effort(database, monkeypatch):
    """A list that gains SQLite's instructions, or the pages that PostgreSQL reads."""
    spent, connect, execute = [], sqlite3.connect, _libpq.execute

    def counting(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_progress_handler(lambda: spent.append(100), 100)
        return connection

    def explaining(connection, statement, values, timeout):
        if statement.startswith(("SELECT", "UPDATE")):
            plan = execute(connection, f"EXPLAIN (ANALYZE, BUFFERS, FORMAT YAML) {statement}", values, timeout)
            spent.append(int(plan.rows[0][0].partition("Shared Hit Blocks: ")[2].split()[0]))
        return execute(connection, statement, values, timeout)

    monkeypatch.setattr(sqlite3, "connect", counting)
    monkeypatch.setattr(_libpq, "execute", explaining)
    return spent


@pytest.mark.parametrize("has_statistics", [False, True])
def test_a_page_among_100_000_takes_about_the_work_of_one_among_1000(database, effort, has_statistics):
    store, efforts = database.store(), []
    store.purge()
    for first, last in ((0, 999), (1000, 99_999)):
        fill(database, first, last)
        if has_statistics:
            database.query("ANALYZE ritenta_idempotency")
        effort.clear()
        page = store.unknown(limit=99)
        page += store.unknown(limit=99, after=page[-1])
        efforts.append(sum(effort))
        assert [each.key for each in page] == [str(1_000_000 + number) for number in range(198)]
    assert 0 < efforts[1] < 3 * efforts[0]
