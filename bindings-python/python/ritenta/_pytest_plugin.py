"""The fixture that pytest finds through the package's entry point."""

from collections.abc import Iterator

import pytest

from ritenta.testing import VirtualClock


@pytest.fixture
def virtual_clock() -> Iterator[VirtualClock]:
    """Makes Ritenta's waits take no time during the test, and lists them in `waits`."""
    with VirtualClock() as clock:
        yield clock
