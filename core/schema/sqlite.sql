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
