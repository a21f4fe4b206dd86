-- Creates the table, or upgrades one of format 1. It is safe to run again, and from several workers at once.
DO $$ BEGIN
    -- Two workers that create a table at once collide even with IF NOT EXISTS.
    PERFORM pg_advisory_xact_lock(7269746501);
    IF to_regclass('ritenta_idempotency_claims') IS NOT NULL THEN RETURN; END IF;
    CREATE TABLE IF NOT EXISTS ritenta_idempotency (
        scope        text COLLATE "C" NOT NULL,
        key          text COLLATE "C" NOT NULL,
        format       integer NOT NULL,
        fingerprint  bytea   NOT NULL,
        owner        bytea   NOT NULL,
        lease_until  bigint,
        expires_at   bigint  NOT NULL,
        head         text,
        result       bytea,
        PRIMARY KEY (scope, key)
    );
    ALTER TABLE ritenta_idempotency ADD COLUMN IF NOT EXISTS at_most_once integer NOT NULL DEFAULT 0;
    CREATE INDEX IF NOT EXISTS ritenta_idempotency_expiry ON ritenta_idempotency (expires_at);
    CREATE INDEX IF NOT EXISTS ritenta_idempotency_claims ON ritenta_idempotency (lease_until)
        WHERE lease_until IS NOT NULL;
END $$;
