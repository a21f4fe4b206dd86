"""The types of the options that are not part of a policy."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from logging import Logger, LoggerAdapter
from typing import Any, Literal, TypeAlias

from ritenta._clock import Clock
from ritenta._limits.protection import Breaker, Budget
from ritenta._limits.targets import Hedger, Targets
from ritenta._pacer import Pacer
from ritenta._policy.policy import Policy
from ritenta._policy_options import PolicyOptions
from ritenta._records import Failure, Report, RetryEvent
from ritenta._telemetry.log import BindingLogger

Verdict: TypeAlias = bool | Failure | None
Predicate: TypeAlias = Callable[[Any], Verdict | Awaitable[Verdict]]
On: TypeAlias = type[BaseException] | Predicate | Sequence[type[BaseException] | Predicate]
Hook: TypeAlias = Callable[[RetryEvent], object]
Until: TypeAlias = Callable[[Any], object]
Fallback: TypeAlias = Callable[[Exception, Report], Any]


class RetryOptions(PolicyOptions, total=False):
    """The options that `retry`, `attempts` and the HTTP adapters all take.

    Only in an HTTP adapter may `budget`, `breaker`, `pacer`, `cost` and `priority` be functions of the request.
    """

    policy: Policy | None
    """A kept policy. Policy options that are given beside it change a copy of it."""
    not_on: type[BaseException] | Sequence[type[BaseException]] | None
    """Exception types that are never retried, whatever `on` says."""
    idempotent: bool | None
    """Whether a call that may have taken effect can be made again."""
    on_retry: Hook | None
    """Called before each wait for another attempt."""
    on_wait: Hook | None
    """Called when a shared object makes the call wait."""
    on_give_up: Hook | None
    """Called when the run stops without success, unless it was cancelled."""
    on_success: Hook | None
    """Called when an attempt succeeds."""
    logger: "Logger | LoggerAdapter[Any] | BindingLogger | None"
    """Takes the place of the logger `ritenta`. It may be one of structlog or loguru."""
    name: str | None
    """The operation's name in events and logs. A named operation also logs its first-try successes."""
    clock: Clock | None
    """Takes the place of `time.monotonic` and the sleeps."""
    seed: int | None
    """Fixes the jitter. From 0 to 2**64 - 1."""
    budget: Budget | Callable[[Any], Budget | None] | None
    """Holds retries to a share of successes."""
    breaker: Breaker | Callable[[Any], Breaker | None] | None
    """Refuses calls during an outage."""
    pacer: Pacer | Callable[[Any], Pacer | None] | None
    """Spaces calls under a rate limit."""
    cost: Mapping[str, float | None] | Callable[[Any], Mapping[str, float | None]] | None
    """What each attempt costs under the pacer's limits."""
    priority: int | Callable[[Any], int | None] | None
    """A higher one goes first in a pacer's queue. It is 0 by default."""
    targets: Targets | None
    """Where attempts may go, in order of preference. It is for `run`, `stream` and `attempts`."""
    hedger: Hedger | None
    """Starts a second attempt beside a slow one. It needs async code."""
    nested: Literal["independent"] | None
    """Leaves this operation out of the rule that nested runs add and do not multiply."""
