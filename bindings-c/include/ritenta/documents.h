// Policies as JSON, and saved runs.
// ritenta.h includes this, and states the conventions. Written by `cargo xtask generate`: do not edit.
#ifndef RITENTA_DOCUMENTS_H
#define RITENTA_DOCUMENTS_H

#include <stddef.h>
#include <stdint.h>

#include "run.h"

#ifdef RITENTA_HOSTED

// Room for any saved run and its NUL.
#define RITENTA_SAVED_CAPACITY 4097

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Reads a policy document of up to 64 KiB.
ritenta_status ritenta_policy_from_json(ritenta_policy *policy, const char *json, size_t length, ritenta_error *error);

// Writes the options that were given, as a policy document.
ritenta_status ritenta_policy_to_json(const ritenta_policy *policy, char *buffer, size_t capacity, size_t *length);

// Writes the run as text for ritenta_run_resume, with its idempotency key unless that is empty.
ritenta_status ritenta_run_save(const ritenta_run *run,
                                const ritenta_policy *policy,
                                const char *key,
                                size_t key_length,
                                uint64_t now,
                                uint64_t unix_now,
                                char *buffer,
                                size_t capacity,
                                size_t *length,
                                ritenta_error *error);

// Prepares a run from one that was saved, in any process or language. The time away counts. `key` gets its
// idempotency key, which is empty if it had none.
ritenta_status ritenta_run_resume(ritenta_run *run,
                                  const ritenta_policy *policy,
                                  const char *saved,
                                  size_t saved_length,
                                  uint64_t now,
                                  uint64_t unix_now,
                                  char *key,
                                  size_t capacity,
                                  size_t *key_length,
                                  ritenta_error *error);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif

#endif
