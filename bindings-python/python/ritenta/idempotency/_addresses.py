"""Checking the scope and the key that a record is kept under."""

from ritenta import _core
from ritenta._policy.checks import checked_key


def check_address(scope: object, key: object) -> None:
    if not isinstance(key, str):
        raise TypeError(f"the idempotency key must be text (got {type(key).__name__})")
    checked_key(key)
    if not isinstance(scope, str):
        raise TypeError(f"the scope must be text (got {type(scope).__name__})")
    if "\0" in scope or len(scope.encode()) > _core.Receiver.MAX_SCOPE:
        raise ValueError(f"the scope must be at most {_core.Receiver.MAX_SCOPE} bytes long, with no NUL")
