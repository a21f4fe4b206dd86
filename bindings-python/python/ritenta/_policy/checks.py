"""Checking the options that policies, runs and drivers all take."""

from __future__ import annotations

from collections.abc import Mapping

from ritenta import _core
from ritenta._errors import PolicyError, refuse


def is_u64(value: object) -> bool:
    return type(value) is int and 0 <= value < 2**64


def checked_seed(seed: int | None) -> int | None:
    if seed is not None and not is_u64(seed):
        raise refuse("seed", "must be a whole number from 0 to 2**64 - 1", seed)
    return seed


def checked_idempotent(idempotent: bool | None) -> bool | None:
    if not isinstance(idempotent, bool | None):
        raise refuse("idempotent", "must be True or False", idempotent)
    return idempotent


def checked_key(key: str | None) -> str | None:
    if key is None:
        return None
    if not isinstance(key, str):
        raise refuse("idempotency_key", "must be text", key)
    try:
        _core.check_key(key.encode(errors="surrogatepass"))
    except ValueError as error:
        raise PolicyError(str(error), "idempotency_key") from None
    return key


def new_key() -> str:
    from uuid import uuid4  # It is slow to import, and most programs need no key.

    return str(uuid4())


def refuse_no_attempts(options: Mapping[str, object]) -> None:
    """Other libraries read `None` as no limit, so it must not stand for the default here."""
    if options.get("max_attempts", ...) is None:
        raise refuse("max_attempts", 'must be a number or "unlimited"; leave it out for the default', None)
