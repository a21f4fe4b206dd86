import pytest
import services


@pytest.fixture(scope="session")
def faults():
    with services.start("faults") as service:
        yield service


@pytest.fixture(scope="session")
def postgres():
    with services.start("postgres") as service:
        yield service


@pytest.fixture(scope="session")
def redis_server():
    with services.start("redis") as service:
        yield service


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    from databases import Database  # The tests in library/ also run where psycopg is not installed.

    return Database.create(request.param, tmp_path, lambda: request.getfixturevalue("postgres"))


@pytest.fixture
def store(database):
    yield (store := database.store())
    store.close()
