"""The arguments of `each`, checked before any item is read."""

from __future__ import annotations

import math
from collections.abc import AsyncIterable, Callable, Iterable, Mapping
from typing import Any, TypeAlias, TypeVar

from ritenta import _core
from ritenta._batch.checkpoint import Checkpoint
from ritenta._call.operations import is_async, refuse_signature
from ritenta._call.plan import Plan
from ritenta._errors import PolicyError, refuse
from ritenta._policy_options import Duration

Item = TypeVar("Item")

CostOfItem: TypeAlias = Mapping[str, float | None] | Callable[[Item], Mapping[str, float | None]]


class Job:
    def __init__(
        self,
        plan: Plan,
        function: Callable[..., Any],
        items: Any,
        concurrency: int | None,
        cost: CostOfItem[Any] | None,
        checkpoint: Checkpoint[Any] | None,
        max_pause: Duration | None,
        max_failures: float | None,
    ) -> None:
        self.is_async = is_async(function)
        if not isinstance(items, Iterable | AsyncIterable):
            raise TypeError(f"each needs a function, and then its items (got {type(items).__name__})")
        _refuse_table(items)
        refuse_signature("each", function, "item", "attempt")
        if max_failures not in (None, math.inf) and not (type(max_failures) is int and max_failures >= 0):
            raise refuse("max_failures", "must be a whole number, or math.inf", max_failures)
        if concurrency is not None and not (type(concurrency) is int and 0 <= concurrency < 2**32):
            raise refuse("concurrency", "must be a whole number from 1 to 10000", concurrency)
        if not isinstance(checkpoint, Checkpoint | None):
            raise refuse("checkpoint", "must be a ritenta.Checkpoint", checkpoint)
        self.items: Any = items
        self.function, self.checkpoint = function, checkpoint
        self._settings = (
            concurrency,
            None if max_pause is None else _core.duration("max_pause", max_pause),
            None if max_failures is None else int(min(max_failures, 2**63)),
        )
        self.new_machine()

        # A fallback's value must not reach the checkpoint, so the batch calls the fallback itself.
        self.fallback, self.plan = plan.fallback, plan.copy()
        self.plan.fallback = None
        if not plan.has_priority:
            self.plan.priority, self.plan.has_priority = _core.Batch.PRIORITY, True
        self._cost_of = cost if callable(cost) else None
        if not callable(cost):
            self.plan.cost = plan.cost if cost is None else _core.Cost("cost", cost)
            self._refuse_unpriced()

    def _refuse_unpriced(self) -> None:
        plan = self.plan
        if plan.objects is not None:
            call = _core.Call(plan.policy, plan.objects.core, plan.cost, None, None, 0, 0)
            if (refusal := call.unpriced()) is not None:
                raise PolicyError(refusal, "cost")

    def new_machine(self) -> _core.Batch:
        return _core.Batch(*self._settings)

    def cost_of(self, item: object) -> _core.Cost | None:
        return None if self._cost_of is None else _core.Cost("cost", self._cost_of(item))


def _refuse_table(items: object) -> None:
    """A loop over a table of pandas, Polars or Arrow gives its columns."""
    if hasattr(type(items), "columns") and hasattr(type(items), "shape"):
        raise TypeError(
            f"each needs the rows of a table, and not the {type(items).__name__} itself; "
            'give it table.to_dict("records") in pandas, table.to_dicts() in Polars, or table.to_pylist() in Arrow'
        )
