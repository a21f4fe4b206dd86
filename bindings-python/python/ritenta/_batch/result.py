"""What a batch gives for each item. To a type checker it is two types, so that `ok` narrows the other fields."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, Literal, TypeAlias, TypeVar

from ritenta._records import Report

Item = TypeVar("Item")
R = TypeVar("R")


@dataclass(frozen=True)
class Result(Generic[Item, R]):
    """What became of one item of a batch."""

    __module__ = "ritenta"
    __qualname__ = "ItemResult"

    item: Item
    ok: bool
    value: R | None
    error: Exception | None
    report: Report


if TYPE_CHECKING:

    @dataclass(frozen=True)
    class Succeeded(Generic[Item, R]):
        item: Item
        ok: Literal[True]
        value: R
        error: None
        report: Report
        """A result from the checkpoint has a report of no attempts, with the target that gave it."""

    @dataclass(frozen=True)
    class Failed(Generic[Item, R]):
        item: Item
        ok: Literal[False]
        value: R | None
        """The last failed response that the function returned, if any."""
        error: Exception
        report: Report

    ItemResult: TypeAlias = Succeeded[Item, R] | Failed[Item, R]
else:
    ItemResult = Result
