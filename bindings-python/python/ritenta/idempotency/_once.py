"""Running a plain function once for each key."""

import hashlib
import inspect
import json
from collections.abc import Awaitable, Callable
from typing import Any

from ritenta import _core
from ritenta._driver.verdicts import is_coroutine
from ritenta._policy.checks import checked_key
from ritenta._policy_options import Duration
from ritenta.idempotency._claim import Claim, checked_store
from ritenta.idempotency._errors import ResultNotStored
from ritenta.idempotency._store import Store, Stored
from ritenta.idempotency._threads import in_thread


def once(
    store: Store,
    key: str,
    work: Callable[[Claim], object],
    *,
    payload: bytes | str | None = None,
    scope: str = "",
    lease: Duration | None = None,
    retention: Duration | None = None,
) -> Any:
    """Runs `work(claim)` unless this key has been used, and returns its result as read back from JSON.

    A later call with the key gets the same result, or `KeyMismatch` if its `payload` differs. While the work
    runs, it gets `KeyInProgress`. Work that raises releases the key, and work must end within `lease`.
    Given an `async def`, this is `once_async`.
    """
    if inspect.iscoroutinefunction(work):
        return once_async(store, key, work, payload=payload, scope=scope, lease=lease, retention=retention)
    claim = _prepare(store, key, payload, scope, lease, retention)
    if (stored := claim._take()) is not None:
        return _replay(stored)
    try:
        result: Any = work(claim)
        if is_coroutine(result):
            result.close()
            raise TypeError("the work returned a coroutine; use `await once_async(...)`")
    except BaseException:
        claim._release()
        raise
    return _finish(claim, result)


async def once_async(
    store: Store,
    key: str,
    work: Callable[[Claim], Awaitable[object]],
    *,
    payload: bytes | str | None = None,
    scope: str = "",
    lease: Duration | None = None,
    retention: Duration | None = None,
) -> Any:
    """`once` for async work, under asyncio or trio. The store is used from threads."""
    claim = _prepare(store, key, payload, scope, lease, retention)
    if (stored := await claim._take_async()) is not None:
        return _replay(stored)
    try:
        result: object = work(claim)
        # Sync work has had its effect by now, so failing here would let it run twice.
        if inspect.isawaitable(result):
            result = await result
    except BaseException as error:
        await claim._release_after(error)
        raise
    return await in_thread(lambda: _finish(claim, result))


def _prepare(
    store: Store, key: str, payload: bytes | str | None, scope: str, lease: Duration | None, retention: Duration | None
) -> Claim:
    if not isinstance(key, str):
        raise TypeError(f"the idempotency key must be text (got {type(key).__name__})")
    checked_key(key)
    if not isinstance(payload, bytes | bytearray | memoryview | str | None):
        raise TypeError(f"the payload must be bytes or text (got {type(payload).__name__})")
    fingerprint = hashlib.sha256(payload.encode() if isinstance(payload, str) else payload or b"").digest()
    return Claim(checked_store(store), _core.Terms({"lease": lease, "retention": retention}), scope, key, fingerprint)


def _finish(claim: Claim, result: object) -> Any:
    """The work is done, so the record is completed even if the result cannot be kept."""
    try:
        text = json.dumps(result, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    except Exception as error:
        claim._complete(Stored(None, None))
        raise ResultNotStored from error
    # A lone surrogate becomes its JSON escape.
    encoded = text.encode(errors="backslashreplace")
    claim._complete(Stored(None, encoded if len(encoded) <= _core.Receiver.MAX_RESULT else None))
    return json.loads(text)


def _replay(stored: Stored) -> Any:
    if stored.result is None:
        raise ResultNotStored
    return json.loads(stored.result)
