"""What a newcomer writes first, often from another library's habits, gets an error that names the fix."""

import pytest

import ritenta
from ritenta.idempotency import PostgresStore, SqliteStore, once


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ({"stop": 3}, "use max_attempts for a count, or deadline"),
        ({"reraise": True}, "which is otherwise raised"),
        ({"retry_error_callback": print}, "use fallback"),
        ({"exceptions": OSError}, "use on"),
        ({"targets": ["flash", "flash-lite"]}, "as in ritenta.Targets"),
        ({"pacer": "15/m"}, "as in ritenta.Pacer"),
        ({"max_attempts": None}, '"unlimited"; leave it out'),
    ],
)
def test_another_librarys_option(options, fix):
    with pytest.raises(ritenta.PolicyError, match=fix):
        ritenta.retry(on=OSError, **options)


def test_a_limit_that_does_not_say_what_it_counts():
    with pytest.raises(ritenta.PolicyError, match=r'as in \{"requests": "15/m"\}'):
        ritenta.Pacer(limits="15/m")
    with pytest.raises(ritenta.PolicyError, match="rate is not an option; use limits"):
        ritenta.Pacer(rate="15/m")


def test_sqlalchemys_url_for_a_store():
    with pytest.raises(ValueError, match="leave out SQLAlchemy's"):
        PostgresStore("postgresql+psycopg://ann@127.0.0.1/shop")
    with pytest.raises(ValueError, match="path of a file"):
        SqliteStore("sqlite:///keys.db")


def test_work_that_takes_no_claim_is_refused_before_its_key_is_spent(tmp_path):
    store = SqliteStore(tmp_path / "keys.db")
    with pytest.raises(TypeError, match=r"once calls function\(claim\)"):
        once(store, "order-1", lambda: 1)
    assert once(store, "order-1", lambda _: 1) == 1
    store.close()
