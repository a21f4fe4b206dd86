"""What a new key costs, claimed and completed, with a thousand and with a million keys stored."""

import sqlite3
import tempfile
import time
import uuid
from contextlib import closing
from functools import partial

import psycopg
import services
from measuring import medians, table

from ritenta.idempotency import PostgresStore, SqliteStore, once

SIZES = (1000, 1_000_000)
FILL = """
    INSERT INTO ritenta_idempotency (scope, key, format, fingerprint, owner, expires_at, result)
    WITH RECURSIVE n (i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < {size})
    SELECT scope, {random_key} AS fresh, format, fingerprint, owner, expires_at, result
    FROM n, (SELECT * FROM ritenta_idempotency LIMIT 1) AS first ORDER BY fresh"""


def microseconds(store: SqliteStore | PostgresStore) -> float:
    start = time.perf_counter()
    once(store, uuid.uuid4().hex, lambda _: "receipt", payload=b"amount=5")
    return (time.perf_counter() - start) * 1e6


def in_sqlite(folder: str, size: int) -> SqliteStore:
    microseconds(store := SqliteStore(f"{folder}/{size}.db"))
    with closing(sqlite3.connect(f"{folder}/{size}.db", isolation_level=None)) as connection:
        connection.execute(FILL.format(size=size, random_key="lower(hex(randomblob(16)))"))
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return store


def in_postgres(url: str, size: int) -> PostgresStore:
    url = f"{url}?options=-csearch_path%3Dkeys_{size}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA keys_{size}")
        microseconds(store := PostgresStore(url))
        connection.execute(FILL.format(size=size, random_key="md5(i::text)"))
        connection.execute("VACUUM ANALYZE ritenta_idempotency")
    return store


rows = []
with tempfile.TemporaryDirectory() as folder, services.start("postgres") as postgres:
    for name, fill, place in (("SQLite", in_sqlite, folder), ("PostgreSQL, fsync off", in_postgres, postgres.url)):
        few, many = medians({str(size): partial(microseconds, fill(place, size)) for size in SIZES}, 500).values()
        rows.append((name, f"{few:,.0f}", f"{many:,.0f}", f"{many / few:.2f}"))
table("Python: claiming and completing a new key", ["", "µs with 1,000 stored", "µs with 1,000,000", "ratio"], rows)
