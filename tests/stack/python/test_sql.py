"""The errors of SQLAlchemy, asyncpg and PyMySQL, from real servers."""

import asyncio

import asyncpg
import psycopg
import pytest
from sqlalchemy import NullPool, create_engine
from sqlalchemy.ext.asyncio import create_async_engine
from verdicts import kind_of


@pytest.fixture(params=["postgresql+psycopg", "postgresql+asyncpg"])
def on_postgres(request, postgres_server):
    """Calls a function with two serializable connections."""
    url = postgres_server.url.replace("postgresql", request.param)

    async def run(function):
        engine = create_async_engine(url, isolation_level="SERIALIZABLE", poolclass=NullPool)
        async with engine.connect() as one, engine.connect() as other:
            await one.run_sync(lambda connection: function(connection, other.sync_connection))

    return lambda function: asyncio.run(run(function))


def test_a_conflict_at_commit_is_refused(on_postgres):
    def conflict(one, other):
        one.exec_driver_sql("CREATE TABLE IF NOT EXISTS skew (n int)")
        one.commit()
        for statement in ("SELECT count(*) FROM skew", "INSERT INTO skew VALUES (1)"):
            one.exec_driver_sql(statement)
            other.exec_driver_sql(statement)
        one.commit()
        other.commit()

    assert kind_of(on_postgres, conflict) == "refused"


@pytest.mark.parametrize("moment", ["in a query", "while idle"])
def test_a_closed_connection_is_unknown(on_postgres, moment):
    def close(one, other):
        process = one.exec_driver_sql("SELECT pg_backend_pid()").scalar()
        (one if moment == "in a query" else other).exec_driver_sql(f"SELECT pg_terminate_backend({process}, 60000)")
        one.exec_driver_sql("SELECT 1")

    assert kind_of(on_postgres, close) == "unknown"


def test_a_pool_timeout_is_refused(postgres_server):
    url = postgres_server.url.replace("postgresql", "postgresql+psycopg")
    engine = create_engine(url, pool_size=1, max_overflow=0, pool_timeout=0.01)
    with engine.connect():
        assert kind_of(engine.connect) == "refused"


def test_asyncpg_by_itself(postgres_server, faults_server):
    async def query(url, statement, *, closed=False):
        connection = await asyncpg.connect(url)
        if closed:
            await connection.close()
        try:
            await connection.execute(statement)
        finally:
            connection.terminate()

    url, dead = postgres_server.url, faults_server.dead_url().replace("http", "postgresql")
    assert kind_of(asyncio.run, query(dead, "SELECT 1")) == "refused"
    assert kind_of(asyncio.run, query(url, "SELECT 1", closed=True)) == "unknown"
    assert kind_of(asyncio.run, query(url, "SELEKT")) == "permanent"


def test_a_backup_database_that_loses_its_reply_is_unknown(postgres_server, faults_server):
    def write():
        try:
            psycopg.connect(faults_server.dead_url().replace("http", "postgresql"))
        except psycopg.OperationalError:
            with psycopg.connect(postgres_server.url) as backup:
                backup.execute("SELECT pg_terminate_backend(pg_backend_pid())")

    assert kind_of(write) == "unknown"


def test_pymysql(mysql_server):
    engine = create_engine(mysql_server.url.replace("mysql", "mysql+pymysql", 1), poolclass=NullPool)
    with engine.connect() as one, engine.connect() as other:
        for statement in ("CREATE DATABASE shop", "CREATE TABLE shop.t (n int KEY)", "INSERT INTO shop.t VALUES (1)"):
            one.exec_driver_sql(statement)
        assert kind_of(one.exec_driver_sql, "INSERT INTO shop.t VALUES (1)") == "permanent"
        assert kind_of(other.exec_driver_sql, "SELECT * FROM shop.t FOR UPDATE NOWAIT") == "refused"
        one.exec_driver_sql("SET GLOBAL max_connections = 1")
        assert kind_of(engine.connect) == "refused"
        one.exec_driver_sql(f"KILL {other.exec_driver_sql('SELECT connection_id()').scalar()}")
        assert kind_of(other.exec_driver_sql, "SELECT sleep(60)") == "unknown"
