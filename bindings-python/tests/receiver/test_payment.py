"""Runs the payment recipe from the button, through a worker process and Stripe's SDK, to a stand-in for Stripe."""

import importlib
import re
import socket
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
import services
from databases import Database

PAGE = (Path(__file__).parents[3] / "docs/jobs/payment.md").read_text("utf-8")
[TABLE] = re.findall(r"^```sql\n(.*?)^```", PAGE, re.M | re.S)
BLOCKS = re.findall(r"^```python\n(.*?)^```", PAGE, re.M | re.S)
SHOP = """
from stripe import StripeClient

DATABASE_URL = {database!r}
stripe = StripeClient("sk_test_none", base_addresses={{"api": {provider!r}}})


def session_of(request):
    return {{"user_id": "ann"}}
"""


@contextmanager
def worker_in(folder):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url, handle = f"http://127.0.0.1:{listener.getsockname()[1]}", listener.fileno()
        command = [sys.executable, "-m", "uvicorn", "checkout:app", "--fd", str(handle), "--log-level", "critical"]
        process = subprocess.Popen(command, cwd=folder, pass_fds=[handle])
    with process:
        try:
            yield SimpleNamespace(url=url, kill=process.kill)
        finally:
            process.kill()


@pytest.fixture(scope="module")
def recipe(postgres, tmp_path_factory):
    folder = tmp_path_factory.mktemp("payment")
    database = Database.create("postgres", folder, lambda: postgres)
    database.query(TABLE)
    with services.start("stripe") as provider, pytest.MonkeyPatch.context() as patch:
        shop = SHOP.format(database=database.address, provider=provider.url)
        for name, code in zip(("shop", "button", "checkout", "settle"), (shop, *BLOCKS), strict=True):
            (folder / f"{name}.py").write_text(code)
        patch.syspath_prepend(folder)
        with worker_in(folder) as worker:
            yield SimpleNamespace(
                folder=folder,
                database=database,
                url=worker.url,
                stripe=importlib.import_module("shop").stripe,
                pay=importlib.import_module("button").pay,
                settle=importlib.import_module("settle").settle,
            )


class Order:
    def __init__(self, recipe, shopper="user:ann"):
        self.recipe, self.customer = recipe, uuid.uuid4().hex
        insert = "INSERT INTO orders (shopper, customer, cents) VALUES (?, ?, 500)"
        recipe.database.query(insert, shopper, self.customer)

    def load(self, column):
        return self.recipe.database.query(f"SELECT {column} FROM orders WHERE customer = ?", self.customer)[0][0]

    def click(self, payment_method, url=None):
        return self.recipe.pay(url or self.recipe.url, self.load("key"), payment_method)

    def charges(self):
        intents = self.recipe.stripe.v1.payment_intents.list({"customer": self.customer})
        return [(intent.id, intent.amount) for intent in intents if intent.status == "succeeded"]

    def assert_paid_once(self):
        assert self.charges() == [(self.load("payment"), 500)]


def test_a_double_click_charges_once_and_so_does_a_click_with_another_card_or_after_the_key_is_forgotten(recipe):
    order = Order(recipe)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(order.click, ["pm_slow"] * 2)) == ["paid"] * 2
    assert order.click("pm_other") == "stale"
    recipe.database.query("UPDATE ritenta_idempotency SET expires_at = 1 WHERE key = ?", order.load("key"))
    assert order.click("pm_other") == "paid"
    order.assert_paid_once()


def test_a_declined_card_is_an_answer_a_stale_page_gets_it_again_and_another_card_then_pays(recipe):
    order = Order(recipe)
    stale = order.load("key")
    assert (order.click("pm_declined"), recipe.pay(recipe.url, stale, "pm_declined")) == ("declined", "declined")
    assert (order.click("pm_missing"), order.click("pm_good")) == ("declined", "paid")
    order.assert_paid_once()


def test_a_reply_that_is_lost_is_asked_for_again(recipe, faults):
    order, proxy = Order(recipe), faults.script(proxy={"upstream": recipe.url, "drop": 0.5, "seed": 3})
    assert (order.click("pm_good", proxy.url), proxy.count > 1) == ("paid", True)
    order.assert_paid_once()


def test_a_click_that_reaches_no_shop_or_is_for_a_guest_s_order_charges_nothing_and_says_so(recipe, faults):
    order = Order(recipe, "guest:ann")
    assert (order.click("pm_good"), order.click("pm_good", faults.dead_url())) == ("failed", "failed")
    assert order.charges() == []


def test_a_worker_that_dies_after_the_charge_leaves_it_pending_until_settling_writes_the_order(recipe):
    order = Order(recipe)
    with worker_in(recipe.folder) as doomed, ThreadPoolExecutor(1) as pool:
        click = pool.submit(order.click, "pm_slow", doomed.url)
        while not order.charges():
            time.sleep(0.02)
        doomed.kill()
    assert (click.result(), order.click("pm_slow")) == ("pending", "pending")
    recipe.settle()
    assert order.load("payment") is None, "it is too new to settle"
    recipe.settle(timedelta())
    order.assert_paid_once()
    assert order.click("pm_slow") == "paid"


def test_an_outage_at_stripe_leaves_it_pending_until_settling_finds_no_charge_and_lets_another_card_pay(recipe):
    order = Order(recipe)
    assert (order.click("pm_outage"), order.click("pm_good")) == ("pending", "stale")
    recipe.settle(timedelta())
    assert order.click("pm_good") == "paid"
    order.assert_paid_once()
