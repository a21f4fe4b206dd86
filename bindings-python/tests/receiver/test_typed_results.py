import math
from dataclasses import dataclass
from datetime import date
from uuid import UUID

import pytest
from pydantic import BaseModel, Field, TypeAdapter

import ritenta
from ritenta import Checkpoint
from ritenta.idempotency import ResultNotStored, once

retrier = ritenta.retry(on=ritenta.transient, targets=ritenta.Targets(["only"]))


class Label(BaseModel):
    seen_on: date = Field(alias="seenOn")


@dataclass
class Receipt:
    id: UUID
    labels: list[Label]


RECEIPT = Receipt(UUID(int=7), [Label(seenOn=date(2027, 1, 2))])
parse = TypeAdapter(Receipt).validate_python


def test_a_checkpoint_gives_a_result_its_type_and_its_target_on_every_run(store):
    for attempts in (1, 0):
        [result] = retrier.each(lambda row, _: RECEIPT, [1], checkpoint=Checkpoint(store, "job", key=str, parse=parse))
        assert (result.value, result.report.attempts, result.report.target) == (RECEIPT, attempts, "only")


def test_once_gives_a_result_its_type_or_its_json(store):
    assert once(store, "key", lambda _: RECEIPT, parse=parse) == RECEIPT
    assert once(store, "key", pytest.fail, parse=parse) == RECEIPT
    assert once(store, "key", pytest.fail) == {"id": str(RECEIPT.id), "labels": [{"seenOn": "2027-01-02"}]}


@pytest.mark.parametrize(("value", "words"), [({"tags": {1}}, "of the type set"), ([math.nan], "Out of range float")])
def test_a_value_that_cannot_be_stored_is_named_with_the_fix(store, value, words):
    with pytest.raises(ResultNotStored, match=f"{words}.*Return JSON values"):
        list(retrier.each(lambda row, _: value, [1], checkpoint=Checkpoint(store, "job", key=str)))
    with pytest.raises(ResultNotStored, match=words):
        once(store, "key", lambda _: value)


def test_a_value_that_parse_refuses_fails_its_own_item_and_is_not_kept(store):
    def run(work, parse):
        return list(retrier.each(work, range(30), checkpoint=Checkpoint(store, "job", key=str, parse=parse)))

    first = run(lambda row, _: "junk" if row == 3 else row, int)
    assert [result.item for result in first if not result.ok] == [3]
    assert "key '3' of the checkpoint 'job'" in first[3].error.__notes__[0]
    assert [result.value for result in run(lambda row, _: -row, int)] == [0, 1, 2, -3, *range(4, 30)]
    assert [
        result.item for result in run(lambda row, _: pytest.fail("called"), lambda value: 1 / value) if not result.ok
    ] == [0]
