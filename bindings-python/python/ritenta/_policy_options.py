"""Written by `cargo xtask generate` from the tables in core/. Do not edit."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Literal, TypeAlias, TypedDict

Duration: TypeAlias = float | str | timedelta
"""Seconds, a timedelta, or text with units such as "1.5s" or "2m30s"."""

Kind: TypeAlias = Literal["refused", "throttled", "unknown", "quota", "permanent"]
"""What a failure says about the call's effect."""

Reason: TypeAlias = Literal["cancelled", "permanent", "quota", "unsafe", "attempts", "retry-after", "deadline", "expired", "nested", "breaker", "budget", "interrupted"]
"""Why a run stopped."""

WaitSource: TypeAlias = Literal["backoff", "server", "pacer", "breaker", "budget", "targets", "batch"]
"""Who set a wait."""

BreakerState: TypeAlias = Literal["closed", "open", "half-open"]
"""Whether a breaker lets calls through."""

Domain: TypeAlias = Literal["system", "curl", "grpc", "postgres", "mysql", "sqlite", "prisma"]
"""Whose error code it is."""


class ClassOptions(TypedDict, total=False):
    """The options that a class of failures may override."""

    max_attempts: int | Literal["unlimited"] | None
    """Calls, the first included. Only `"unlimited"` lifts the limit. The default rises to the largest class limit. Default: 5."""
    backoff: Literal["exponential", "linear", "constant"] | None
    """How the wait grows: by `multiplier`, by `initial_delay` each time, or not at all. Default: exponential."""
    initial_delay: Duration | None
    """The first wait. Zero stays zero. Default: 500ms."""
    multiplier: float | None
    """The growth of exponential backoff, kept to six decimal places. Default: 2."""
    max_delay: Duration | None
    """The cap on a wait, jitter included. It never shortens a server's wait. The default rises to 16 times `initial_delay`, and does not apply to `delays`. Default: 60s."""
    delays: Sequence[Duration] | None
    """Up to 16 waits, used as written; the last repeats. `max_attempts` then defaults to one more than their number, and `jitter` to `"none"`."""
    jitter: str | None
    """How waits are spread, so that clients do not return together. Default: equal."""


class PolicyOptions(ClassOptions, total=False):
    """The options of a policy."""

    deadline: Duration | None
    """The limit on the whole run, attempts included."""
    attempt_timeout: Duration | None
    """The limit on one attempt, cut to what is left of `deadline`."""
    max_retry_after: Duration | None
    """The longest server wait that is obeyed, inclusive. A longer one stops the run and is reported. Default: 120s."""
    key_lifetime: Duration | None
    """How long the server remembers an idempotency key. No attempt starts after it."""
    classes: Mapping[str, ClassOptions] | None
    """Up to 8 named overrides of attempts and delays. A failure belongs to the class that its classifier names, else to the one named after its kind."""
    when_refused: Literal["stop", "wait"] | None
    """What a run does when a breaker or a budget refuses it. With `"wait"` it waits for them, within `deadline`, and uses no attempt. That suits batch work. Default: stop."""
    reset_after: Duration | None
    """An attempt that lasted this long before it failed was a healthy session, so the attempts, the schedule and `deadline` start again. `deadline` then limits only when an attempt may start."""
    idle_timeout: Duration | None
    """The longest silence in a stream after its first content. Without it, `attempt_timeout` applies."""
