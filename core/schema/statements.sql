-- Every statement that a receiver runs on its table. Each stands alone and keeps nothing in a session, so it works
-- behind PgBouncer, and each is safe to repeat when its answer is lost.
--
-- A line "-- name: x" starts the section x. "-- name: x.postgres" starts one for that database alone. "$x" stands
-- for a bound value, or else for the section x. Times are microseconds, and the database's clock decides.

-- name: now.postgres
(SELECT CAST(extract(epoch FROM clock_timestamp()) * 1000000 AS bigint))
-- name: now.sqlite
(SELECT CAST(round((julianday('now') - 2440587.5) * 86400000) AS bigint) * 1000)

-- name: durably.postgres
-- This is always true. It makes the commit wait for the disk even on a server that is set not to.
CASE current_setting('synchronous_commit')
WHEN 'off' THEN set_config('synchronous_commit', 'on', true) = 'on' ELSE true END
-- name: durably.sqlite
1

-- name: lock_number
-- A transaction above READ COMMITTED cannot complete a record that is renewed under it. So an open transaction
-- holds this advisory lock of its owner, and the lock stands in for the lease.
CAST(CAST('x' || encode(substr(owner, 1, 8), 'hex') AS bit(64)) AS bigint)

-- name: in_transaction.postgres
NOT pg_try_advisory_xact_lock_shared($lock_number)
-- name: in_transaction.sqlite
-- An open transaction has SQLite's one write lock, so nobody can change its record.
0

-- name: hold.postgres
-- The timeout ends the transaction of a worker that is paused or cut off, and frees its locks.
SELECT CAST(pg_try_advisory_xact_lock($lock_number) AS integer) AS held,
    set_config('idle_in_transaction_session_timeout', $idle_limit, true) AS idle_limit
FROM (SELECT CAST($owner AS bytea) AS owner) AS claim

-- name: is_prepared.postgres
SELECT count(to_regclass('ritenta_idempotency_claims')) AS found

-- name: at_key
scope = $scope AND key = $key

-- name: still_held
$at_key AND owner = $owner AND lease_until IS NOT NULL

-- name: unchanged
$at_key AND owner = $old_owner AND coalesce(lease_until, -1) = $old_lease_until

-- name: read
-- Asking about a transaction may make its worker try again for the lock, so it is done only near the lease's end.
SELECT now, format, fingerprint, owner, lease_until, expires_at, at_most_once, head, result,
    CASE WHEN lease_until > now + $margin OR lease_until IS NULL THEN 0 WHEN $in_transaction THEN 1 ELSE 0 END
        AS is_alive
FROM (SELECT $now AS now) AS clock LEFT JOIN ritenta_idempotency ON $at_key

-- name: claim
INSERT INTO ritenta_idempotency (scope, key, format, fingerprint, owner, lease_until, expires_at, at_most_once)
SELECT $scope, $key, 2, $fingerprint, $owner, $now + $lease, $now + $lifetime, $at_most_once WHERE $durably
ON CONFLICT DO NOTHING

-- name: take_over
UPDATE ritenta_idempotency
SET format = 2, fingerprint = $fingerprint, owner = $owner, lease_until = $now + $lease,
    expires_at = $now + $lifetime, at_most_once = $at_most_once, head = NULL, result = NULL
WHERE $unchanged AND $durably

-- name: set_aside
INSERT INTO ritenta_idempotency (scope, key, format, fingerprint, owner, expires_at, head, result)
SELECT scope, $aside, 2, fingerprint, $nobody, expires_at, head, result FROM ritenta_idempotency
WHERE $unchanged AND $durably
ON CONFLICT (scope, key) DO UPDATE SET expires_at = excluded.expires_at, head = excluded.head, result = excluded.result

-- name: renew
UPDATE ritenta_idempotency SET lease_until = $now + $lease, expires_at = $now + $lifetime
WHERE $still_held AND NOT ($in_transaction)

-- name: extend_leases.sqlite
-- Nobody could renew while a transaction had the write lock, so that time does not count against their leases.
UPDATE ritenta_idempotency SET lease_until = lease_until + $locked_for, expires_at = expires_at + $locked_for
WHERE lease_until > $now - $locked_for AND owner NOT IN ($owner, $nobody) AND format = 2

-- name: complete
-- Under SERIALIZABLE an UPDATE marks a page of the index as read, so the work of neighbouring keys would conflict.
-- An upsert marks nothing.
INSERT INTO ritenta_idempotency (scope, key, format, fingerprint, owner, expires_at, head, result)
SELECT $scope, $key, 2, $fingerprint, $owner, $now + $lifetime, $head, $result WHERE $durably
ON CONFLICT (scope, key) DO UPDATE
SET lease_until = NULL, expires_at = excluded.expires_at, head = excluded.head, result = excluded.result
WHERE ritenta_idempotency.owner = excluded.owner

-- name: end_lease
-- The owner is cleared, so that a renewal which arrives late changes nothing.
UPDATE ritenta_idempotency SET owner = $nobody, lease_until = $now, expires_at = $now + $lifetime WHERE $still_held

-- name: free
DELETE FROM ritenta_idempotency WHERE $still_held

-- name: mark_unknown
UPDATE ritenta_idempotency
SET at_most_once = 1, expires_at = CASE at_most_once WHEN 1 THEN expires_at ELSE $now + $lifetime END
WHERE $unchanged

-- name: unlisted
-- The CASE hides these conditions from the planner, which might choose another index or a far bound for them.
lease_until >= $since_micros AND CASE
    WHEN lease_until <= $now AND at_most_once = 1 AND format = 2 AND expires_at > $now
        AND (lease_until / 1000, scope, key) > ($since, $scope, $key)
    THEN true ELSE false END

-- name: list_unknown
-- The order is by the millisecond, since that is all that a JavaScript Date gives back for the next page. No index
-- has that order, so the index first finds the millisecond in which the page ends, and only those rows are sorted.
SELECT scope, key, lease_until / 1000 AS since, owner, CASE WHEN $in_transaction THEN 1 ELSE 0 END AS is_alive
FROM ritenta_idempotency
WHERE $unlisted AND lease_until <= coalesce(
    (SELECT lease_until / 1000 * 1000 + 999 FROM ritenta_idempotency WHERE $unlisted
        ORDER BY lease_until LIMIT 1 OFFSET $limit),
    $now)
ORDER BY since, scope, key LIMIT $limit

-- name: resolve
UPDATE ritenta_idempotency
SET owner = $nobody, lease_until = NULL, expires_at = $expires_at, head = $head, result = $result
WHERE $unchanged AND $durably

-- name: release
DELETE FROM ritenta_idempotency WHERE $unchanged AND $durably

-- name: checkpoint
-- A batch's item is recorded with no claim before it. A failure never takes the place of a result.
INSERT INTO ritenta_idempotency (scope, key, format, fingerprint, owner, expires_at, head, result)
SELECT $scope, $key, 2, $fingerprint, $nobody, $now + $lifetime, $head, $result WHERE $durably
ON CONFLICT (scope, key) DO UPDATE SET expires_at = excluded.expires_at, head = excluded.head, result = excluded.result
WHERE ritenta_idempotency.result IS NULL OR ritenta_idempotency.expires_at <= $now

-- name: purge.postgres
DELETE FROM ritenta_idempotency WHERE ctid = ANY(ARRAY(
    SELECT ctid FROM ritenta_idempotency WHERE expires_at <= $now AND format <= 2
    ORDER BY expires_at LIMIT $limit FOR UPDATE SKIP LOCKED))
-- name: purge.sqlite
DELETE FROM ritenta_idempotency WHERE rowid IN (
    SELECT rowid FROM ritenta_idempotency WHERE expires_at <= $now AND format <= 2 ORDER BY expires_at LIMIT $limit)

-- name: upgrade_claims
-- A completed record is the same in both formats. Format 1 marked an at-most-once claim by putting lease_until as
-- far past expires_at as the lease ended before it, and one microsecond more.
UPDATE ritenta_idempotency
SET format = 2,
    at_most_once = CASE WHEN lease_until > expires_at THEN 1 ELSE 0 END,
    lease_until = CASE WHEN lease_until > expires_at THEN 2 * expires_at - lease_until + 1 ELSE lease_until END,
    expires_at = CASE WHEN lease_until > expires_at AND lease_until - expires_at <= $lifetime
        THEN 2 * expires_at - lease_until + 1 + $lifetime ELSE expires_at END
WHERE format = 1 AND lease_until IS NOT NULL

-- name: upgrade_marked_claims
-- Only a claim with that mark can be listed, and until it expires its lease_until lies ahead. With a bound on each
-- side, PostgreSQL finds these through the index.
$upgrade_claims AND lease_until BETWEEN $now AND 9223372036854775807
