import errno
import socket
import sqlite3
import ssl
import subprocess
import sys
from datetime import timedelta

import pytest

import ritenta
from ritenta import Failure, classify_error, transient


def caused(error, cause):
    error.__cause__ = cause
    return error


def kind_of(error):
    return (classify_error(error) or Failure()).kind


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (ConnectionRefusedError(), "refused"),
        (ConnectionError(), "unknown"),
        (TimeoutError(), "unknown"),
        (OSError(errno.EHOSTUNREACH, "no route"), "unknown"),
        (OSError(errno.EMFILE, "too many files"), "refused"),
        (socket.gaierror(socket.EAI_AGAIN, "try again"), "refused"),
        (socket.gaierror(socket.EAI_FAIL, "failed"), "permanent"),
        (ssl.SSLCertVerificationError(1, "bad"), "permanent"),
        (FileNotFoundError(errno.ENOENT, "gone"), None),
        (OSError(), None),
        (ValueError(), None),
        (TypeError(), "permanent"),
        (caused(RuntimeError(), ConnectionRefusedError()), "refused"),
        (caused(ConnectionRefusedError(), ssl.SSLCertVerificationError()), "permanent"),
    ],
    ids=repr,
)
def test_an_error_has_its_kind_each_time_that_it_is_asked(error, kind):
    assert kind_of(error) == kind_of(error) == kind
    assert transient(error) == (kind in ("refused", "unknown"))


def test_a_wait_in_an_attribute_is_a_servers_wait():
    error = Exception()
    error.retry_after = timedelta(seconds=7)
    assert classify_error(error) == Failure("throttled", retry_after=7)


def test_a_chain_that_loops_or_is_endless_is_cut_short():
    first = ValueError()
    assert kind_of(caused(first, caused(KeyError(), first))) is None
    error = ConnectionRefusedError()
    for _ in range(10_000):
        error = caused(ValueError(), error)
    assert kind_of(error) is None


def test_an_error_whose_fields_raise_is_still_judged_by_its_type():
    class Hostile(ConnectionRefusedError):
        def __getattr__(self, name):
            raise ZeroDivisionError

    assert kind_of(Hostile()) == "refused"


def test_an_exit_code_is_not_taken_for_a_status():
    error = Exception()
    error.code = 503
    assert kind_of(error) is None


@pytest.mark.skipif(sys.version_info < (3, 11), reason="has no exception groups")
@pytest.mark.parametrize(
    ("members", "kind"),
    [
        ([ConnectionRefusedError()], "refused"),
        ([ConnectionRefusedError() for _ in range(40)], "refused"),
        ([ConnectionRefusedError(), ConnectionResetError(), TypeError()], "unknown"),
        ([*(ConnectionRefusedError() for _ in range(40)), ConnectionResetError()], "unknown"),
        ([ConnectionRefusedError(), ssl.SSLCertVerificationError()], "permanent"),
        ([ConnectionRefusedError(), ValueError()], None),
    ],
)
def test_the_least_certain_member_of_a_group_decides(members, kind):
    group = ExceptionGroup("", [ConnectionRefusedError(), ExceptionGroup("", members)])  # noqa: F821
    assert kind_of(group) == kind_of(caused(OSError("All connection attempts failed"), group)) == kind


@pytest.mark.skipif(sys.version_info < (3, 11), reason="ExceptionGroup is new in Python 3.11")
def test_a_groups_cause_does_not_vouch_for_a_member_that_nobody_knows():
    group = ExceptionGroup("", [KeyError(), ConnectionRefusedError()])  # noqa: F821
    assert kind_of(caused(group, ConnectionRefusedError())) == "unknown"


def fail(error):
    raise error


def kind_after(handled, handler):
    try:
        try:
            raise handled
        except Exception as error:
            raise handler(error)  # noqa: B904
    except Exception as raised:
        return kind_of(raised)


@pytest.mark.parametrize(
    ("handled", "handler", "kind"),
    [
        (ConnectionRefusedError, lambda _: fail(ConnectionError()), "unknown"),
        (ConnectionRefusedError, lambda _: ConnectionError(), "unknown"),
        (ConnectionRefusedError, lambda _: {}["id"], None),
        (ConnectionRefusedError, lambda _: fail(ConnectionRefusedError()), "refused"),
        (ConnectionResetError, lambda _: fail(ConnectionRefusedError()), "unknown"),
        (ssl.SSLCertVerificationError, lambda _: fail(ConnectionError()), "unknown"),
        (ConnectionRefusedError, lambda error: caused(RuntimeError(), error), "refused"),
        (ConnectionRefusedError, RuntimeError, "refused"),
        (ConnectionRefusedError, lambda _: RuntimeError("the shop is down"), "unknown"),
    ],
)
def test_a_handled_error_proves_nothing_and_a_cause_does(handled, handler, kind):
    assert kind_after(handled, handler) == kind


def test_a_wait_on_a_wrapper_does_not_hide_a_lost_reply():
    error = caused(RuntimeError(), ConnectionResetError())
    error.retry_after = 7
    assert classify_error(error) == Failure("unknown", retry_after=7)


def test_a_program_that_timed_out_may_have_had_its_effect():
    with pytest.raises(subprocess.TimeoutExpired) as raised:
        subprocess.run([sys.executable, "-c", "import time; time.sleep(600)"], timeout=0.01, check=False)
    assert kind_of(raised.value) == "unknown"


def test_a_locked_sqlite_database_is_retried_and_a_constraint_is_not(tmp_path):
    holder, other = (sqlite3.connect(tmp_path / "db", timeout=0, isolation_level=None) for _ in range(2))
    holder.executescript("CREATE TABLE t (id PRIMARY KEY); BEGIN IMMEDIATE")
    retrier = ritenta.retry(on=transient, initial_delay=0, idempotent=False, on_retry=lambda _: holder.close())
    retrier.call(other.execute, "INSERT INTO t VALUES (1)")
    with pytest.raises(sqlite3.IntegrityError) as raised:
        retrier.call(other.execute, "INSERT INTO t VALUES (1)")
    other.close()
    assert ritenta.report_of(raised.value).attempts == 1


def test_bad_arguments_to_the_classifiers_name_the_cause():
    with pytest.raises(ValueError, match="domain must be one of system, curl"):
        ritenta.classify_code("oracle", 60)
    with pytest.raises(ValueError, match="status must be"):
        ritenta.classify_reply("429")


def test_an_error_with_only_a_status_takes_the_headers_of_its_cause():
    error, cause = RuntimeError("gateway"), RuntimeError("reply")
    error.status_code, cause.status_code, cause.headers = 429, 429, {"retry-after": "3"}
    error.__cause__ = cause
    assert ritenta.classify_error(error).retry_after == 3
