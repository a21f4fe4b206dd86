import re
import subprocess
import sys
from pathlib import Path

import pytest
from scripted import each_library, run_async

import ritenta
from ritenta import Checkpoint
from ritenta.idempotency import ResultNotStored

retrier = ritenta.retry(on=TimeoutError, initial_delay=0)


def test_after_a_kill_the_same_program_pays_for_no_finished_row_and_gives_every_row_in_order(database):
    def program(last_row):
        command = [sys.executable, Path(__file__).with_name("batch_worker.py"), database.address, str(last_row)]
        output = subprocess.run(command, capture_output=True, text=True, check=False).stdout
        return [[int(row) for row in re.findall(rf"{word} (\d+)", output)] for word in ("call", "result")]

    (first_calls, first_results), (calls, results) = program(100), program(-1)
    repeated = set(first_calls) & set(calls)
    assert results == list(range(200))
    assert 1 <= len(repeated) <= 8
    assert repeated.isdisjoint(first_results)


@each_library
def test_only_failed_rows_run_again_and_they_are_listed_without_a_pause(store, library):
    calls, waits = [], []

    async def work(row, attempt):
        calls.append(row)
        if row % 5 == 0:
            raise TimeoutError
        return (row,)

    async def main():
        watched = ritenta.retry(on=TimeoutError, initial_delay=0, on_wait=waits.append)
        return [result async for result in watched.each(work, range(60), checkpoint=Checkpoint(store, "job", key=str))]

    first = run_async(library, main)
    calls.clear()
    waits.clear()
    second = run_async(library, main)
    assert [result.value for result in second] == [[row] if row % 5 else None for row in range(60)]
    assert (first[1].value, second[1].report.attempts, waits) == ([1], 0, [])
    assert sorted(calls) == sorted([*range(0, 60, 5)] * 5)


def test_items_with_one_key_share_one_result(store):
    checkpoint = Checkpoint(store, "job", key=str.lower)
    results = retrier.each(lambda word, _: word, ["É", "b", "é"], checkpoint=checkpoint)
    assert [(result.item, result.value) for result in results] == [("É", "É"), ("b", "b"), ("é", "É")]


def test_a_result_that_cannot_be_kept_is_still_given_and_stops_the_batch(store):
    results = []
    with pytest.raises(ResultNotStored):
        results.extend(retrier.each(lambda row, _: {row}, range(100), checkpoint=Checkpoint(store, "job", key=str)))
    assert (results[0].value, len(results) <= 8) == ({0}, True)


def test_an_item_with_no_key_stops_the_batch(store):
    with pytest.raises(ritenta.PolicyError, match="key must give"):
        list(retrier.each(pytest.fail, [{}], checkpoint=Checkpoint(store, "job", key=lambda row: row.get("id"))))
