"""Each library's decorator for the same job: up to 5 attempts on ConnectionError, with its own default waits."""

import logging
from collections.abc import Callable
from typing import Any

import backoff
import stamina
import tenacity

import ritenta

logging.disable()
stamina.instrumentation.set_on_retry_hooks([])

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

DECORATORS: dict[str, Decorator] = {
    "ritenta": ritenta.retry(on=ConnectionError),
    "backoff": backoff.on_exception(backoff.expo, ConnectionError, max_tries=5, logger=None),
    "stamina": stamina.retry(on=ConnectionError, attempts=5),
    "tenacity": tenacity.retry(
        retry=tenacity.retry_if_exception_type(ConnectionError),
        stop=tenacity.stop_after_attempt(5),
        wait=tenacity.wait_random_exponential(),
    ),
}
