"""A nightly job that outlasts a short outage, and runs once however many instances start it.

pip install psycopg, then on each instance: DATABASE_URL=postgresql://... python nightly.py
"""

import os
from datetime import datetime, timezone

import ritenta
from ritenta.idempotency import Claim, PostgresStore, once


def purge_sessions(claim: Claim) -> int:
    # These deletions and the record that says "done tonight" are committed together.
    deleted: int = claim.transaction().execute("DELETE FROM sessions WHERE expires_at < now()").rowcount
    print(f"purged {deleted} sessions")
    return deleted


def log_failure(event: ritenta.RetryEvent) -> None:
    # Only the error's name: a driver's message can hold the connection string.
    print(f"attempt {event.attempt} failed: {event.error_type}")


# After a passing failure it waits 30 s, then 120 s, and then raises the last error.
@ritenta.retry(on=ritenta.transient, delays=[30, 120], name="nightly", on_retry=log_failure, on_give_up=log_failure)
def run(store: PostgresStore, date: str) -> int:
    # An instance that finds another at work waits for its result. All of the job is in its transaction, so it is safe
    # to take over from one that has died.
    deleted: int = once(
        store, date, purge_sessions, scope="purge-sessions", wait="6h", at_most_once=False, retention="7d"
    )
    return deleted


def main() -> None:
    today = datetime.now(timezone.utc).date().isoformat()
    print(f"{today}: {run(PostgresStore(os.environ['DATABASE_URL']), today)} sessions are gone")


if __name__ == "__main__":
    main()
