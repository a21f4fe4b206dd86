"""A nightly job that outlasts a short outage.

However many instances start it, one makes the attempts, and only that one raises the alarm if they all fail.
pip install psycopg, then on each instance: DATABASE_URL=postgresql://... python nightly.py
"""

import os
from datetime import datetime, timezone

import psycopg

import ritenta
from ritenta.idempotency import Claim, PostgresStore, once


def log_failure(event: ritenta.RetryEvent) -> None:
    # Only the error's name: a driver's message can hold the connection string.
    print(f"attempt {event.attempt} failed: {event.error_type}")


# After a passing failure it waits 30 s, then 120 s, and then raises the last error.
patiently = ritenta.retry(
    on=ritenta.transient, delays=[30, 120], name="nightly", on_retry=log_failure, on_give_up=log_failure
)


@patiently
def purge_sessions(url: str) -> int:
    with psycopg.connect(url) as database:
        deleted = database.execute("DELETE FROM sessions WHERE expires_at < now()").rowcount
    print(f"purged {deleted} sessions")
    return deleted


def main() -> None:
    url, today = os.environ["DATABASE_URL"], datetime.now(timezone.utc).date().isoformat()
    store = PostgresStore(url)
    failure: Exception | None = None

    # The attempts are inside the claim, and a failure is tonight's result too, so no other instance starts them again.
    def run_tonight(_claim: Claim) -> str:
        nonlocal failure
        try:
            return f"{purge_sessions(url)} sessions are gone"
        except Exception as error:
            failure = error
            return "the job failed"

    # An instance that finds another at work waits for its result. The job is safe to repeat, so it takes over from
    # one that has died. While the store is away they cannot agree, so each tries it, and raises an alarm of its own.
    outcome = patiently.call(
        once, store, today, run_tonight, scope="purge-sessions", wait="6h", at_most_once=False, retention="7d"
    )
    print(f"{today}: {outcome}")
    if failure is not None:
        raise failure


if __name__ == "__main__":
    main()
