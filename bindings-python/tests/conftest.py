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
