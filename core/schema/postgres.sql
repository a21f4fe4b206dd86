-- Two workers that create a table at once collide even with IF NOT EXISTS. Run this in one transaction.
SELECT pg_advisory_xact_lock(7269746501);
CREATE TABLE IF NOT EXISTS ritenta_idempotency (
    scope       text COLLATE "C" NOT NULL,
    key         text COLLATE "C" NOT NULL,
    format      integer NOT NULL,
    fingerprint bytea   NOT NULL,
    owner       bytea   NOT NULL,
    lease_until bigint,
    expires_at  bigint  NOT NULL,
    head        text,
    result      bytea,
    PRIMARY KEY (scope, key)
);
CREATE INDEX IF NOT EXISTS ritenta_idempotency_expiry ON ritenta_idempotency (expires_at);
