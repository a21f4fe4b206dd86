// Receiving a request once.
// ritenta.h includes this, and states the conventions. Written by `cargo xtask generate`: do not edit.
#ifndef RITENTA_IDEMPOTENCY_H
#define RITENTA_IDEMPOTENCY_H

#include <stddef.h>
#include <stdint.h>

#include "status.h"

// Terms: how long a claim lasts without a renewal, and so how soon a worker's death is noticed. Default: 15 s.
#define RITENTA_SETTING_LEASE 401

// Terms: how long a result is kept. Default: 24 h.
#define RITENTA_SETTING_RETENTION 402

// Terms: how long after its claim ritenta_record_renew may extend a lease. Default: without end.
#define RITENTA_SETTING_RENEW_FOR 403

// Terms: 1 if a key whose work began and was not recorded must never run again by itself. Default: 1.
#define RITENTA_SETTING_AT_MOST_ONCE 404

// Store the claim's record, then do the work.
#define RITENTA_CLAIM_RUN 1

// Answer with the stored result.
#define RITENTA_CLAIM_REPLAY 2

// Another worker holds the key.
#define RITENTA_CLAIM_IN_PROGRESS 3

// The key belongs to a different request.
#define RITENTA_CLAIM_MISMATCH 4

// The work began and was not recorded, and must not run again. Completing or deleting the record settles it.
#define RITENTA_CLAIM_OUTCOME_UNKNOWN 5

// Room for any idempotency key and its NUL.
#define RITENTA_KEY_CAPACITY 256

// How long a claim and a result last.
typedef struct ritenta_terms {
  uint64_t opaque[8];
} ritenta_terms;

// The SHA-256 of what a request asks for.
typedef struct ritenta_fingerprint {
  uint8_t bytes[32];
} ritenta_fingerprint;

// Random bytes that tell one claim from every other.
typedef struct ritenta_owner {
  uint8_t bytes[16];
} ritenta_owner;

// What your store keeps for one key, beside the result. Its times are on a clock that all workers share.
typedef struct ritenta_record {
  // The request that first used the key.
  struct ritenta_fingerprint fingerprint;
  // The latest claim.
  struct ritenta_owner owner;
  // When that claim lapses, or RITENTA_NONE once the work is completed.
  uint64_t lease_until;
  // From this time on the record counts as absent, and may be purged.
  uint64_t expires_at;
} ritenta_record;

// What to do with a request.
typedef struct ritenta_claim {
  // One of RITENTA_CLAIM_*.
  uint32_t action;
  // In progress: when to ask again. Otherwise RITENTA_NONE.
  uint64_t retry_after;
  // Run: the record to store, but only if the stored one is still the one that you read.
  struct ritenta_record record;
  // Run: 1 if an earlier worker held the key, and may have done some of the work. Otherwise 0.
  uint32_t rerun;
} ritenta_claim;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Prepares the default terms.
ritenta_status ritenta_terms_init(struct ritenta_terms *terms);

// Changes one of the settings of terms, such as RITENTA_SETTING_LEASE.
ritenta_status ritenta_terms_set(struct ritenta_terms *terms, uint32_t setting, uint64_t value, ritenta_error *error);

// Decides on a request. `stored` is the record under its key, or NULL if there is none.
ritenta_status ritenta_record_claim(const struct ritenta_record *stored,
                                    const struct ritenta_terms *terms,
                                    const struct ritenta_fingerprint *fingerprint,
                                    const struct ritenta_owner *owner,
                                    uint64_t now,
                                    struct ritenta_claim *claim);

// Turns the stored record into the one to store with the result. RITENTA_ERROR_LEASE means that another worker has
// taken the key: roll the work back.
ritenta_status ritenta_record_complete(struct ritenta_record *stored,
                                       const struct ritenta_terms *terms,
                                       const struct ritenta_owner *owner,
                                       uint64_t now);

// Turns the stored record into the one to store when the work has ended with an error. Its lease is then over, so
// its outcome is unknown, or without at-most-once terms the next claim is a rerun.
ritenta_status ritenta_record_fail(struct ritenta_record *stored,
                                   const struct ritenta_terms *terms,
                                   const struct ritenta_owner *owner,
                                   uint64_t now);

// Extends the lease of the stored record, which was claimed at `claimed_at`. Call it three times in each lease.
// RITENTA_ERROR_LEASE means that the key is lost, or that the lease already reaches RITENTA_SETTING_RENEW_FOR.
ritenta_status ritenta_record_renew(struct ritenta_record *stored,
                                    const struct ritenta_terms *terms,
                                    const struct ritenta_owner *owner,
                                    uint64_t claimed_at,
                                    uint64_t now);

// Turns the stored record into the one to store when the work was cut short and may still be running.
// Under at-most-once terms its outcome is then unknown. Under others it stays held until its lease ends.
ritenta_status ritenta_record_abandon(struct ritenta_record *stored,
                                      const struct ritenta_terms *terms,
                                      const struct ritenta_owner *owner,
                                      uint64_t now);

// RITENTA_OK if this owner may release the key by deleting the record, and otherwise RITENTA_ERROR_LEASE.
// Release a key only if the work did nothing. That says nothing of an earlier worker, so end a `rerun` of work that
// may be repeated with ritenta_record_fail.
ritenta_status ritenta_record_release(const struct ritenta_record *stored, const struct ritenta_owner *owner);

// 1 if a reply with this status is to be treated as an error of the work, and not recorded. Otherwise 0. Under
// at-most-once terms every reply is recorded.
uint32_t ritenta_releases_key(const struct ritenta_terms *terms, uint32_t http_status);

// Writes the key in the value of an Idempotency-Key header. Quoted and bare keys are the same key.
ritenta_status ritenta_parse_key(const char *header,
                                 size_t header_length,
                                 char *buffer,
                                 size_t capacity,
                                 size_t *length,
                                 ritenta_error *error);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif
