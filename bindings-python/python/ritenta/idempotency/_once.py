"""Running a plain function once for each key."""

import hashlib
import inspect
import json
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NoReturn

from ritenta import _core
from ritenta._call.verdicts import is_coroutine
from ritenta._policy_options import Duration
from ritenta.idempotency import _django
from ritenta.idempotency._claim import Claim
from ritenta.idempotency._detached import HasLeft
from ritenta.idempotency._errors import ResultNotStored
from ritenta.idempotency._joined import JoinedStore
from ritenta.idempotency._store import Store, checked_store
from ritenta.idempotency._table import Stored


def once(
    store: Store | JoinedStore,
    key: str,
    work: Callable[[Claim], object],
    *,
    payload: bytes | str | None = None,
    scope: str = "",
    lease: Duration | None = None,
    retention: Duration | None = None,
    renew_for: Duration | None = None,
    at_most_once: bool = False,
) -> Any:
    """Runs `work(claim)` unless this key has been used, and returns its result as read back from JSON.

    A later call with the key gets the same result, or `KeyMismatch` if its `payload` differs. While the work
    runs, it gets `KeyInProgress`. Another worker may take the key after `lease`, which is renewed for up to
    `renew_for`. Work that raises releases the key. With `at_most_once`, a key whose work began and was not
    recorded raises `OutcomeUnknown` instead of running again. Given an `async def`, this is `once_async`.
    """
    options: Any = {"lease": lease, "retention": retention, "renew_for": renew_for, "at_most_once": at_most_once}
    if inspect.iscoroutinefunction(work):
        return once_async(checked_store(store), key, work, payload=payload, scope=scope, **options)
    terms, fingerprint = _core.Terms(options), _fingerprint(payload)
    if isinstance(store, JoinedStore):
        with store._claim(terms, scope, key, fingerprint) as taken:
            if isinstance(taken, Stored):
                return _replay(taken)
            stored, answer = _encode(_call(work, taken))
            taken._finish(stored)
        return answer()
    claim = Claim(checked_store(store), terms, scope, key, fingerprint)
    if (replayed := claim._take()) is not None:
        return _replay(replayed)
    try:
        with _django.uncommitted_writes() as written:
            stored, answer = _encode(_call(work, claim))
    except BaseException as error:
        claim._fail(error)
        raise
    if written and claim._connection is None:
        # A record made now would outlive a rollback of what the work wrote, and replay a success that is gone.
        written[0].on_commit(lambda: claim._finish(stored))
    else:
        claim._finish(stored)
    return answer()


async def once_async(
    store: Store,
    key: str,
    work: Callable[[Claim], Awaitable[object]],
    *,
    payload: bytes | str | None = None,
    scope: str = "",
    lease: Duration | None = None,
    retention: Duration | None = None,
    renew_for: Duration | None = None,
    at_most_once: bool = False,
) -> Any:
    """`once` for async work, under asyncio or trio. The store is used from threads.

    If the caller is cancelled, the work goes on until its lease ends, so that a retry gets its result. With
    `at_most_once` it is cancelled too.
    """
    terms = _core.Terms({"lease": lease, "retention": retention, "renew_for": renew_for, "at_most_once": at_most_once})
    claim = Claim(checked_store(store), terms, scope, key, _fingerprint(payload))
    if (replayed := await claim._take_async()) is not None:
        return _replay(replayed)

    async def carry_out(has_left: HasLeft) -> Any:
        try:
            result: object = work(claim)
            # Sync work has had its effect by now, so failing here would let it run twice.
            if inspect.isawaitable(result):
                result = await result
        except BaseException as error:
            await claim._fail_async(error, has_left)
            raise
        stored, answer = _encode(result)
        await claim._in_thread(lambda: claim._finish(stored))
        return answer()

    return await claim._carry_out(carry_out)


def _fingerprint(payload: bytes | str | None) -> bytes:
    if not isinstance(payload, bytes | bytearray | memoryview | str | None):
        raise TypeError(f"the payload must be bytes or text (got {type(payload).__name__})")
    return hashlib.sha256(payload.encode() if isinstance(payload, str) else payload or b"").digest()


def _call(work: Callable[[Claim], object], claim: Claim) -> object:
    result: Any = work(claim)
    if is_coroutine(result):
        result.close()
        raise TypeError("the work returned a coroutine; use `await once_async(...)`")
    return result


def _encode(result: object) -> tuple[Stored, Callable[[], Any]]:
    """What to store, and what then gives the caller's answer. Work is recorded even if its result cannot be kept."""
    try:
        text = json.dumps(result, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    except Exception as error:
        return Stored(), partial(_not_stored, error)
    # A lone surrogate becomes its JSON escape.
    encoded = text.encode(errors="backslashreplace")
    return Stored(None, encoded if len(encoded) <= _core.Receiver.MAX_RESULT else None), partial(json.loads, text)


def _not_stored(cause: Exception) -> NoReturn:
    raise ResultNotStored from cause


def _replay(stored: Stored) -> Any:
    if stored.result is None:
        raise ResultNotStored
    return json.loads(stored.result)
