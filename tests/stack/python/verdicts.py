"""What Ritenta makes of the error that a call raises."""

import pytest

import ritenta


def failure_of(call, *arguments, **options):
    with pytest.raises(Exception) as raised:  # noqa: PT011
        call(*arguments, **options)
    print(repr(raised.value))  # pytest shows it if the test fails.
    return ritenta.classify_error(raised.value) or ritenta.Failure()


def kind_of(call, *arguments, **options):
    return failure_of(call, *arguments, **options).kind
