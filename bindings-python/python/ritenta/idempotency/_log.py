"""What the operator must hear of, since the client is told nothing of it."""

import json
import logging

from ritenta._telemetry.log import default_logger


def log_error(event: str, **details: str) -> None:
    """Writes one line, which shows even if the program has set up no logging."""
    line = " ".join([f"ritenta event={event}", *(f"{name}={json.dumps(text)}" for name, text in details.items())])
    default_logger.error(line, extra={"ritenta": {"event": event, **details}})
    handlers = [*default_logger.handlers, *logging.root.handlers]
    is_unheard = bool(handlers) and all(isinstance(handler, logging.NullHandler) for handler in handlers)
    if is_unheard and logging.lastResort is not None and default_logger.isEnabledFor(logging.ERROR):
        logging.lastResort.handle(logging.makeLogRecord({"msg": line, "levelno": logging.ERROR}))
