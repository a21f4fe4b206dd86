"""Django and SQLAlchemy behind one face. As a program, it is a worker that dies: orms.py ORM ADDRESS STEP."""

import os
import signal
import sys
import uuid

import django
import sqlalchemy
from django.conf import settings
from django.db import connections, transaction
from sqlalchemy.orm import Session

from ritenta.idempotency import DjangoStore, SqlAlchemyStore, once


def set_up_django():
    if not settings.configured:
        settings.configure(ALLOWED_HOSTS=["*"], DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3"}})
        django.setup()


class Django:
    def __init__(self, address):
        set_up_django()
        self.alias = uuid.uuid4().hex
        url = sqlalchemy.make_url(address if "://" in address else f"sqlite:///{address}")
        given = {"ENGINE": "django.db.backends.sqlite3", "NAME": url.database}
        if url.host:
            given |= {"ENGINE": "django.db.backends.postgresql", "HOST": url.host, "PORT": url.port}
            given |= {"USER": url.username, "OPTIONS": dict(url.query)}
        connections.settings[self.alias] = connections.configure_settings({"default": given})["default"]
        self.store = DjangoStore(self.alias)

    def charge(self, worker):
        connections[self.alias].cursor().execute("INSERT INTO charges VALUES ('k', %s)", [worker])
        return worker

    def transaction(self):
        return transaction.atomic(self.alias)

    def close(self):
        connections[self.alias].close()


class SqlAlchemy:
    def __init__(self, address):
        url = address.replace("postgresql", "postgresql+psycopg") if "://" in address else f"sqlite:///{address}"
        self.session = Session(sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool))
        self.store, self.transaction, self.close = SqlAlchemyStore(self.session), self.session.begin, self.session.close

    def charge(self, worker):
        self.session.execute(sqlalchemy.text("INSERT INTO charges VALUES ('k', :worker)"), {"worker": worker})
        return worker


def main(name, address, fatal_step):
    def reach(step):
        if step == fatal_step:
            os.kill(os.getpid(), signal.SIGKILL)

    def work(_claim):
        reach("after the claim")
        orm.charge("first")
        reach("after the effect")
        return "first"

    orm = globals()[name](address)
    with orm.transaction():
        once(orm.store, "k", work, at_most_once=False)
        reach("after the record")
    reach("before the reply")


if __name__ == "__main__":
    main(*sys.argv[1:])
