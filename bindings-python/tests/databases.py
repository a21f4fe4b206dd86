"""A fresh database of each kind, with a table of charges for work to write to."""

import sqlite3
import uuid
from contextlib import closing

import psycopg

from ritenta.idempotency import PostgresStore, SqliteStore

REPEATABLE = {"at_most_once": False}
"""The terms of work that is safe to run again."""


class Database:
    def __init__(self, address):
        self.address = str(address)
        self.is_sqlite = not self.address.startswith("postgresql:")

    @classmethod
    def create(cls, kind, folder, postgres):
        if kind == "sqlite":
            database = cls(folder / "keys.db")
        else:
            name = f"test_{uuid.uuid4().hex}"
            cls(postgres().url).query(f"CREATE SCHEMA {name}")
            database = cls(f"{postgres().url}?options=-csearch_path%3D{name}")
        database.query("CREATE TABLE charges (key text, worker text)")
        return database

    def store(self, **options):
        return (SqliteStore if self.is_sqlite else PostgresStore)(self.address, **options)

    def connect(self):
        if self.is_sqlite:
            return closing(sqlite3.connect(self.address, timeout=30, isolation_level=None))
        return psycopg.connect(self.address, autocommit=True)

    def execute(self, connection, statement, *parameters):
        return connection.execute(statement if self.is_sqlite else statement.replace("?", "%s"), parameters)

    def query(self, statement, *parameters):
        with self.connect() as connection:
            cursor = self.execute(connection, statement, *parameters)
            return cursor.fetchall() if cursor.description else None

    def charge(self, connection, key, worker=""):
        self.execute(connection, "INSERT INTO charges VALUES (?, ?)", key, worker)

    @property
    def charges(self):
        return sorted(key for (key,) in self.query("SELECT key FROM charges"))

    def end_leases(self):
        """Stands in for the passing of time."""
        self.query("UPDATE ritenta_idempotency SET lease_until = 1 WHERE lease_until IS NOT NULL")
