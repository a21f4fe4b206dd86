"""Running a plain function once for each key."""

import inspect
import json
import weakref
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NoReturn, TypeAlias

from ritenta import _core
from ritenta._call.operations import refuse_signature
from ritenta._call.verdicts import is_coroutine
from ritenta._policy_options import Duration
from ritenta.idempotency import _django
from ritenta.idempotency._claim import ActiveClaim, Claim, Request, take, take_async, terms_of
from ritenta.idempotency._detached import HasLeft
from ritenta.idempotency._errors import ResultNotStored
from ritenta.idempotency._joined import JoinedStore
from ritenta.idempotency._results import Stored, stored_result
from ritenta.idempotency._store import PooledBackend, Store, backend_of

Parse: TypeAlias = Callable[[Any], object]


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
    at_most_once: bool = True,
    wait: Duration | None = None,
    parse: Parse | None = None,
) -> Any:
    """Runs `work(claim)` unless this key has been used, and returns its result as read back from JSON.

    `parse` makes the result from that, as `Receipt.model_validate` would.

    A later call with the key gets the same result, or `KeyMismatch` if its `payload` differs. While the work
    runs, it waits for up to `wait`, and then gets `KeyInProgress`. If the work raises or its worker dies, later calls
    get `OutcomeUnknown`, unless the work called `claim.release()` or `at_most_once` is false. A death is noticed
    after `lease`, which a living worker renews for up to `renew_for`. Given an `async def`, this is `once_async`.
    """
    # Once the key is claimed, that mistake would leave its outcome unknown.
    refuse_signature("once", work, "claim")
    request = _request(scope, key, terms_of(lease, retention, renew_for, at_most_once), payload, wait)
    if inspect.iscoroutinefunction(work):
        return _once_async(backend_of(store), request, work, parse)
    if isinstance(store, JoinedStore):
        with store._claim(request) as joined:
            if isinstance(joined, Stored):
                return _replay(joined, parse)
            stored, answer = _encode(_call(work, joined), parse)
            joined._finish(stored)
        return answer()
    if isinstance(claim := take(backend_of(store), request), Stored):
        return _replay(claim, parse)
    try:
        with _django.uncommitted_writes() as written:
            stored, answer = _encode(_call(work, claim), parse)
    except BaseException as error:
        claim._fail(error)
        raise
    if written and not claim.has_transaction and not claim._is_released:
        _finish_on_commit(written[0], claim, stored)
    else:
        claim._finish(stored)
    return answer()


def _finish_on_commit(connection: Any, claim: ActiveClaim, stored: Stored) -> None:
    """A record made now would outlive a rollback of what the work wrote, and replay a success that is gone."""

    def finish() -> None:
        claim._finish(stored)

    connection.on_commit(finish)
    # Django tells of a rollback only by dropping its callbacks.
    weakref.finalize(finish, claim._abandon_soon).atexit = False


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
    at_most_once: bool = True,
    wait: Duration | None = None,
    parse: Parse | None = None,
) -> Any:
    """`once` for async work, under asyncio or trio. The store is used from threads.

    If the caller is cancelled, the work goes on, for up to `renew_for`, so that a retry gets its result.
    """
    refuse_signature("once_async", work, "claim")
    request = _request(scope, key, terms_of(lease, retention, renew_for, at_most_once), payload, wait)
    return await _once_async(backend_of(store), request, work, parse)


async def _once_async(
    backend: PooledBackend, request: Request, work: Callable[[Claim], object], parse: Parse | None
) -> Any:
    if isinstance(claim := await take_async(backend, request), Stored):
        return _replay(claim, parse)

    async def carry_out(has_left: HasLeft) -> Any:
        try:
            result: object = work(claim)
            # Sync work has had its effect by now, so failing here would let it run twice.
            if inspect.isawaitable(result):
                result = await result
        except BaseException as error:
            await claim._fail_async(error, has_left)
            raise
        stored, answer = _encode(result, parse)
        await claim._in_thread(lambda: claim._finish(stored))
        return answer()

    return await claim._carry_out(carry_out)


def _request(scope: str, key: str, terms: _core.Terms, payload: bytes | str | None, wait: Duration | None) -> Request:
    if not isinstance(payload, bytes | bytearray | memoryview | str | None):
        raise TypeError(f"the payload must be bytes or text (got {type(payload).__name__})")
    body = payload.encode() if isinstance(payload, str) else bytes(payload or b"")
    return Request(scope, key, terms, body, wait=0 if wait is None else _core.duration("wait", wait))


def _call(work: Callable[[Claim], object], claim: Claim) -> object:
    result: Any = work(claim)
    if is_coroutine(result):
        result.close()
        claim.release()
        raise TypeError("the work returned a coroutine; use `await once_async(...)`")
    return result


def _encode(result: object, parse: Parse | None) -> tuple[Stored, Callable[[], Any]]:
    """What to store, and what then gives the caller's answer. Work is recorded even if its result cannot be kept."""
    try:
        stored = stored_result(result)
    except Exception as error:
        return Stored(), partial(_not_stored, error)
    return stored, partial(_replay, stored, parse)


def _not_stored(cause: Exception) -> NoReturn:
    raise ResultNotStored from cause


def _replay(stored: Stored, parse: Parse | None) -> Any:
    try:
        value = json.loads(stored.result or b"")
    except ValueError:
        raise ResultNotStored from None
    return value if parse is None else parse(value)
