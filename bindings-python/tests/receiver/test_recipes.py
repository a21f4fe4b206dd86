"""Holds the recipes of the receiving side to what their text says."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
from databases import Database

PAGE = (Path(__file__).parents[3] / "docs/recipes/receiving.md").read_text("utf-8")
[WEBHOOK] = re.findall(r"^```python\n(.*?)^```", PAGE, re.M | re.S)


def test_an_event_is_credited_once_though_its_first_delivery_fails_and_the_next_five_come_together(postgres, tmp_path):
    database = Database.create("postgres", tmp_path, lambda: postgres)
    names, event = {"DATABASE_URL": database.address}, {"id": "evt_1", "account": 1, "cents": 5}
    exec(WEBHOOK, names)
    with pytest.raises(psycopg.errors.UndefinedTable):
        names["on_payment"](event)
    database.query("CREATE TABLE accounts AS SELECT 1 AS id, 100 AS cents")
    with ThreadPoolExecutor(5) as pool:
        list(pool.map(names["on_payment"], [event] * 5))
    assert database.query("SELECT cents FROM accounts") == [(105,)]
