"""The work and its record commit together through Django and SQLAlchemy."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import orms
import pytest
from databases import REPEATABLE, Database

import ritenta
from ritenta.idempotency import KeyMismatch, OutcomeUnknown, once


@pytest.fixture(params=[orms.Django, orms.SqlAlchemy])
def orm(request, database):
    with closing(request.param(database.address)) as orm:
        yield orm


def pay(orm, worker, **options):
    return once(orm.store, "k", lambda _: orm.charge(worker), **REPEATABLE | options)


def workers(database):
    return [worker for (worker,) in database.query("SELECT worker FROM charges")]


def test_a_key_runs_once_and_a_plain_store_replays_its_record(orm, database, store):
    assert [pay(orm, "first"), pay(orm, "second"), once(store, "k", pytest.fail)] == ["first"] * 3
    with pytest.raises(KeyMismatch):
        pay(orm, "third", payload="another")
    assert workers(database) == ["first"]


def test_an_outer_rollback_takes_the_record_with_it(orm, database):
    with suppress(ZeroDivisionError), orm.transaction():
        pay(orm, "first")
        raise ZeroDivisionError
    assert (pay(orm, "second"), workers(database)) == ("second", ["second"])


def test_work_that_raises_is_undone_and_the_outer_transaction_goes_on(orm, database):
    with orm.transaction():
        with pytest.raises(ZeroDivisionError):
            once(orm.store, "k", lambda _: orm.charge("first") and 1 / 0, **REPEATABLE)
        pay(orm, "second")
    assert workers(database) == ["second"]


@pytest.mark.parametrize("step", ["after the claim", "after the effect", "after the record", "before the reply"])
def test_a_worker_killed_at_any_step_leaves_exactly_one_effect(orm, database, step):
    worker = subprocess.run([sys.executable, orms.__file__, type(orm).__name__, database.address, step], check=False)
    winner = "first" if step == "before the reply" else "second"
    assert (worker.returncode, pay(orm, "second"), workers(database)) == (-signal.SIGKILL, winner, [winner])


def test_eight_workers_that_race_for_a_key_make_one_effect(orm, database):
    once(orm.store, "makes the table", lambda _: None, **REPEATABLE)

    def race(rival):
        with closing(rival):
            return ritenta.retry(on=ritenta.transient, max_attempts=100, delays=[0.05]).call(pay, rival, str(id(rival)))

    with ThreadPoolExecutor(8) as threads:
        answers = set(threads.map(race, [type(orm)(database.address) for _ in range(8)]))
    assert workers(database) == list(answers)


def test_work_cannot_commit_its_session_without_the_record(database):
    with closing(orms.SqlAlchemy(database.address)) as orm, pytest.raises(RuntimeError, match="must not commit"):
        once(orm.store, "k", lambda _: orm.charge("first") and orm.session.commit(), **REPEATABLE)
    assert workers(database) == []


def test_a_store_that_forgets_refuses_the_default_terms_and_says_why(orm):
    with pytest.raises(ritenta.PolicyError, match=r"at_most_once must be set to false .* because a rollback"):
        once(orm.store, "k", pytest.fail)


def test_work_that_releases_its_key_is_undone_and_its_caller_gets_its_result(orm, database):
    assert once(orm.store, "k", lambda claim: claim.release() or orm.charge("first"), **REPEATABLE) == "first"
    assert (pay(orm, "second"), workers(database)) == ("second", ["second"])


def test_an_orm_s_store_lists_and_resolves_what_a_plain_store_left_unknown(orm, store):
    with pytest.raises(ZeroDivisionError):
        once(store, "k", lambda _: 1 / 0)
    assert [orm.store.resolve(each.scope, each.key, "found") for each in orm.store.unknown()] == [True]
    assert pay(orm, "second") == "found"


def test_a_rollback_of_djangos_atomic_leaves_the_outcome_of_a_plain_store_unknown(postgres, tmp_path):
    database = Database.create("postgres", tmp_path, lambda: postgres)
    with closing(orms.Django(database.address)) as orm, closing(database.store()) as orm.store:
        with suppress(ZeroDivisionError), orm.transaction():
            pay(orm, "first", at_most_once=True)
            raise ZeroDivisionError
        with pytest.raises(OutcomeUnknown):
            pay(orm, "second", wait="1m")


@pytest.mark.parametrize("rolls_back", [True, False])
def test_a_plain_store_inside_djangos_atomic_records_only_what_commits(postgres, tmp_path, rolls_back):
    database = Database.create("postgres", tmp_path, lambda: postgres)
    with closing(orms.Django(database.address)) as orm, closing(database.store()) as orm.store:
        with suppress(ZeroDivisionError), orm.transaction():
            pay(orm, "first")
            if rolls_back:
                raise ZeroDivisionError
        database.end_leases()
        winner = "second" if rolls_back else "first"
        assert (pay(orm, "second", wait="1m"), workers(database)) == (winner, [winner])
