"""Checking the types of the scope and the key that a record is kept under. The core checks their text."""

from ritenta._policy.checks import checked_key


def checked_address(scope: object, key: object) -> tuple[str, str]:
    if not isinstance(key, str):
        raise TypeError(f"the idempotency key must be text (got {type(key).__name__})")
    checked_key(key)
    if not isinstance(scope, str):
        raise TypeError(f"the scope must be text (got {type(scope).__name__})")
    return scope, key
