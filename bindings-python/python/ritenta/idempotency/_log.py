"""What the operator must hear of, since the client is told nothing of it."""

import json
import logging

from ritenta._telemetry.log import log_aloud


def log_error(event: str, **details: str) -> None:
    """Writes one line, which shows even if the program has set up no logging."""
    line = " ".join([f"ritenta event={event}", *(f"{name}={json.dumps(text)}" for name, text in details.items())])
    log_aloud(logging.ERROR, line, {"event": event, **details})
