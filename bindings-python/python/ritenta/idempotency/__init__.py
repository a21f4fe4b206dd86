"""The receiving side: a retried request takes effect once.

receipt = once(SqliteStore("keys.db"), key, charge, payload=body)
app.add_middleware(IdempotencyMiddleware, store=PostgresStore(url), scope=user_of)
"""

from ritenta.idempotency._asgi import IdempotencyMiddleware
from ritenta.idempotency._claim import Claim
from ritenta.idempotency._django import DjangoStore
from ritenta.idempotency._errors import (
    KeyInProgress,
    KeyMismatch,
    LeaseLost,
    OutcomeUnknown,
    ResultNotStored,
    StoreUnavailable,
)
from ritenta.idempotency._once import once, once_async
from ritenta.idempotency._postgres import PostgresStore
from ritenta.idempotency._results import Reply
from ritenta.idempotency._sqlalchemy import SqlAlchemyStore
from ritenta.idempotency._sqlite import SqliteStore
from ritenta.idempotency._store import UnknownKey
from ritenta.idempotency._wsgi import WsgiIdempotencyMiddleware

__all__ = [
    "Claim",
    "DjangoStore",
    "IdempotencyMiddleware",
    "KeyInProgress",
    "KeyMismatch",
    "LeaseLost",
    "OutcomeUnknown",
    "PostgresStore",
    "Reply",
    "ResultNotStored",
    "SqlAlchemyStore",
    "SqliteStore",
    "StoreUnavailable",
    "UnknownKey",
    "WsgiIdempotencyMiddleware",
    "once",
    "once_async",
]
