-- Creates the table, or upgrades one of format 1. The last statement fails harmlessly if it has run before.
CREATE TABLE IF NOT EXISTS ritenta_idempotency (
    scope       TEXT    NOT NULL,
    key         TEXT    NOT NULL,
    format      INTEGER NOT NULL,
    fingerprint BLOB    NOT NULL,
    owner       BLOB    NOT NULL,
    lease_until INTEGER,
    expires_at  INTEGER NOT NULL,
    head        TEXT,
    result      BLOB,
    PRIMARY KEY (scope, key)
);
CREATE INDEX IF NOT EXISTS ritenta_idempotency_expiry ON ritenta_idempotency (expires_at);
CREATE INDEX IF NOT EXISTS ritenta_idempotency_claims ON ritenta_idempotency (lease_until)
    WHERE lease_until IS NOT NULL;
ALTER TABLE ritenta_idempotency ADD COLUMN at_most_once INTEGER NOT NULL DEFAULT 0;
