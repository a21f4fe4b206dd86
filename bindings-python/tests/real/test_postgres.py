import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

import ritenta


@pytest.fixture
def accounts(postgres):
    def balances():
        with psycopg.connect(postgres.url) as db:
            return [balance for (balance,) in db.execute("SELECT balance FROM accounts ORDER BY id")]

    with psycopg.connect(postgres.url) as db:
        db.execute("DROP TABLE IF EXISTS accounts; CREATE TABLE accounts (id int PRIMARY KEY, balance int)")
        db.execute("INSERT INTO accounts VALUES (1, 100), (2, 100)")
    return balances


def transfer(url, source, target, amount, between):
    with psycopg.connect(url) as db:
        db.execute("UPDATE accounts SET balance = balance - %s WHERE id = %s", (amount, source))
        between()
        db.execute("UPDATE accounts SET balance = balance + %s WHERE id = %s", (amount, target))


def test_the_loser_of_a_deadlock_is_retried_around_its_whole_transaction(postgres, accounts):
    both_locked, events = threading.Barrier(2), []
    retrier = ritenta.retry(on=ritenta.transient, idempotent=False, initial_delay="100ms", on_retry=events.append)

    def between():
        if not events:
            both_locked.wait(30)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda each: retrier.call(transfer, postgres.url, *each, between), [(1, 2, 10), (2, 1, 3)]))
    assert accounts() == [93, 107]
    assert {(event.error_type, event.kind) for event in events} == {("DeadlockDetected", "refused")}


def test_a_transaction_outlasts_a_restart(postgres, accounts):
    kinds = []

    def on_retry(event):
        kinds.append(event.kind)
        if len(kinds) == 2:
            postgres.tell("start")

    retrier = ritenta.retry(on=ritenta.transient, initial_delay="10ms", on_retry=on_retry)
    retrier.call(transfer, postgres.url, 1, 2, 10, lambda: kinds or postgres.tell("stop"))
    assert (kinds, accounts()) == (["unknown", "refused"], [90, 110])


@pytest.mark.parametrize(
    ("statement", "database"),
    [("INSERT INTO accounts VALUES (1, 0)", "postgres"), ("SELEC", "postgres"), ("", "absent")],
)
@pytest.mark.usefixtures("accounts")
def test_a_mistake_is_not_retried(postgres, statement, database):
    def work():
        with psycopg.connect(postgres.url, dbname=database) as db:
            db.execute(statement)

    with pytest.raises(psycopg.Error) as raised:
        ritenta.retry(on=ritenta.transient).call(work)
    assert ritenta.report_of(raised.value).attempts == 1
