"""The receiving side: a retried request takes effect once.

receipt = once(SqliteStore("keys.db"), key, charge, payload=body)
app.add_middleware(IdempotencyMiddleware, store=PostgresStore(url), scope=user_of)
"""

from ritenta.idempotency._asgi import IdempotencyMiddleware
from ritenta.idempotency._claim import Claim
from ritenta.idempotency._errors import KeyInProgress, KeyMismatch, LeaseLost, ResultNotStored, StoreUnavailable
from ritenta.idempotency._once import once, once_async
from ritenta.idempotency._postgres import PostgresStore
from ritenta.idempotency._sqlite import SqliteStore

__all__ = [
    "Claim",
    "IdempotencyMiddleware",
    "KeyInProgress",
    "KeyMismatch",
    "LeaseLost",
    "PostgresStore",
    "ResultNotStored",
    "SqliteStore",
    "StoreUnavailable",
    "once",
    "once_async",
]
