"""Holds the recipes of the receiving side to what their text says."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import httpx
import psycopg
import pytest
from databases import Database
from servers import serving

from ritenta.idempotency import SqliteStore

PAGE = (Path(__file__).parents[3] / "docs/recipes/receiving.md").read_text("utf-8")
CHECKOUT, WEBHOOK, SETTLING = re.findall(r"^```python\n(.*?)^```", PAGE, re.M | re.S)


class Provider:
    """A payment service that gives the same payment for the same key. `fails` is "before" or "after" the charge."""

    def __init__(self):
        self.payments, self.calls, self.fails = {}, 0, None
        self.find = self.payments.get

    def charge(self, cents, key):
        self.calls += 1
        if self.fails != "before":
            self.payments.setdefault(key, {"id": len(self.payments) + 1, "cents": cents})
        if self.fails:
            raise TimeoutError
        return self.payments[key]


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"provider": Provider(), "session_of": lambda request: json.loads(request.headers["session"])}
    exec(CHECKOUT + SETTLING, names)

    def checkout(session, key, cents=5):
        headers = {"session": json.dumps(session)} | ({"idempotency-key": key} if key else {})
        reply = httpx.post(f"{url}/checkout", headers=headers, json={"cents": cents})
        return reply.json()["id"] if reply.is_success else reply.status_code

    with serving(names["shop"]) as url:
        yield SimpleNamespace(checkout=checkout, provider=names["provider"], settle=names["settle"])


def test_each_shopper_who_sends_the_same_key_pays_once_for_their_own_cart(shop):
    shoppers = [{"user_id": 7}, {"user_id": 8}, {"guest_id": 7}]
    assert shop.checkout(shoppers[0], "cart-1", cents=0) == 400
    assert [shop.checkout(shopper, "cart-1") for shopper in shoppers * 2] == [1, 2, 3] * 2
    assert (shop.checkout({}, "cart-1"), shop.checkout({}, None), shop.provider.calls) == (400, 401, 3)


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


def test_settling_gives_the_receipt_of_a_charge_that_was_made_and_frees_the_key_of_one_that_was_not(shop):
    store, ann = SqliteStore("keys.db"), {"user_id": "ann"}
    for shop.provider.fails in ("after", "before"):
        assert shop.checkout(ann, shop.provider.fails) == 500
    shop.provider.fails = None
    shop.settle(store)
    assert shop.checkout(ann, "after") == 410, "it is too new to settle"
    shop.settle(store, timedelta())
    assert (shop.checkout(ann, "after"), shop.checkout(ann, "before"), shop.provider.calls) == (1, 2, 3)
