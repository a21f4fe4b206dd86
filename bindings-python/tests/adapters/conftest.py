from contextlib import ExitStack

import pytest
from clients import ADAPTERS


@pytest.fixture(params=ADAPTERS, ids=lambda kind: kind.__name__)
def connect(request):
    """Makes a client whose waits are short, unless the options say otherwise."""
    with ExitStack() as stack:

        def make(trust=None, **options):
            return request.param(stack, options if "delays" in options else {"initial_delay": "1ms"} | options, trust)

        make.kind = request.param.__name__
        yield make
