"""Why there is no result for a key. Over HTTP, each of these is the answer with its code."""

from typing import ClassVar

from ritenta import _core


class Refusal(Exception):
    _code: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if cls.__module__ == __name__:
            cls.__module__ = "ritenta.idempotency"  # For tracebacks and pickles.

    def __str__(self) -> str:
        return _core.refusal(self._code)[1]


class KeyInProgress(Refusal):
    """Another worker holds the key."""

    _code = "idempotency_key_in_use"
    retry_after: float
    """Seconds until it is worth asking again."""

    def __init__(self, retry_after: float) -> None:
        super().__init__(retry_after)
        self.retry_after = retry_after


class KeyMismatch(Refusal):
    """The key was used with a different payload."""

    _code = "idempotency_key_mismatch"


class StoreUnavailable(Refusal):
    """The store could not be used, so the work did not run. The cause says why."""

    _code = "idempotency_store_unavailable"
    retry_after: float = _core.Receiver.STORE_RETRY_AFTER


class LeaseLost(Refusal):
    """The work ran but was not recorded: another worker took its key, or the store failed. Retry with that key."""

    _code = "idempotency_not_recorded"
    retry_after: float = _core.Receiver.STORE_RETRY_AFTER


class ResultNotStored(Refusal):
    """The work is done and will not run again, but its result was too large to keep or was not JSON."""

    _code = "idempotency_result_not_stored"

    def __str__(self) -> str:
        if self.__cause__ is None:
            return super().__str__()
        return (
            f"The work was done, but its result could not be stored: {self.__cause__}. Return JSON values, pydantic "
            "models, dataclasses, UUIDs or dates, with None in place of a NaN or an infinity."
        )


class OutcomeUnknown(Refusal):
    """The work began and was not recorded. `store.resolve` or `store.release` settles the key."""

    _code = "idempotency_outcome_unknown"
    _fix = (
        "Settle the key with store.resolve or store.release. Work that did nothing can call claim.release() before it "
        "raises, and work that is safe to repeat can set at_most_once=False."
    )

    def __str__(self) -> str:
        return f"The work for this key may have been done, so it does not run again. {self._fix}"


class TableError(Exception):
    """The cause of a `StoreUnavailable` that lies in the table, and that an operator must put right."""
