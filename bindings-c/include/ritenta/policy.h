// Building a policy, and planning with it.
// ritenta.h includes this, and states the conventions. Written by `cargo xtask generate`: do not edit.
#ifndef RITENTA_POLICY_H
#define RITENTA_POLICY_H

#include <stddef.h>
#include <stdint.h>

#include "status.h"

// The options whose value is a count.
typedef enum ritenta_count_option {
  // Calls, the first included. Only `"unlimited"` lifts the limit. The default rises to the largest class limit.
  // Default: 5.
  RITENTA_OPTION_MAX_ATTEMPTS = 1,
} ritenta_count_option;

// The options whose value is a duration.
typedef enum ritenta_duration_option {
  // The first wait. Zero stays zero. Default: 500ms.
  RITENTA_OPTION_INITIAL_DELAY = 3,
  // The cap on a wait, jitter included. It never shortens a server's wait. The default rises to 16 times
  // `initialDelay`, and does not apply to `delays`. Default: 60s.
  RITENTA_OPTION_MAX_DELAY = 5,
  // The limit on the whole run, attempts included.
  RITENTA_OPTION_DEADLINE = 8,
  // The limit on one attempt, cut to what is left of `deadline`.
  RITENTA_OPTION_ATTEMPT_TIMEOUT = 9,
  // The longest server wait that is obeyed, inclusive. A longer one stops the run and is reported. Default: 120s.
  RITENTA_OPTION_MAX_RETRY_AFTER = 10,
  // How long the server remembers an idempotency key. No attempt starts after it.
  RITENTA_OPTION_KEY_LIFETIME = 11,
  // An attempt that lasted this long before it failed was a healthy session, so the attempts, the schedule and
  // `deadline` start again. `deadline` then limits only when an attempt may start.
  RITENTA_OPTION_RESET_AFTER = 14,
  // The longest silence in a stream after its first content. Without it, `attemptTimeout` applies.
  RITENTA_OPTION_IDLE_TIMEOUT = 15,
} ritenta_duration_option;

// The options whose value is a number that may have a fraction.
typedef enum ritenta_factor_option {
  // The growth of exponential backoff, kept to six decimal places. Default: 2.
  RITENTA_OPTION_MULTIPLIER = 4,
} ritenta_factor_option;

// The options whose value is a list of durations.
typedef enum ritenta_list_option {
  // Up to 16 waits, used as written; the last repeats. `maxAttempts` then defaults to one more than their number, and
  // `jitter` to `"none"`.
  RITENTA_OPTION_DELAYS = 6,
} ritenta_list_option;

// The options whose value is a word.
typedef enum ritenta_word_option {
  // How the wait grows: by `multiplier`, by `initialDelay` each time, or not at all. Default: exponential.
  RITENTA_OPTION_BACKOFF = 2,
  // How waits are spread, so that clients do not return together. Default: equal.
  RITENTA_OPTION_JITTER = 7,
  // What a run does when a breaker or a budget refuses it. With `"wait"` it waits for them, within `deadline`, and uses
  // no attempt. That suits batch work. Default: stop.
  RITENTA_OPTION_WHEN_REFUSED = 13,
} ritenta_word_option;

// Collects the options of a policy. A refused value leaves it as it was.
typedef struct ritenta_builder {
  uint64_t opaque[384];
} ritenta_builder;

// The rules of a run. It never changes once built, so threads may share it.
typedef struct ritenta_policy {
  uint64_t opaque[384];
} ritenta_policy;

// The extremes of a run in which every attempt fails. Each is RITENTA_NONE where the policy sets no bound.
typedef struct ritenta_bounds {
  uint64_t attempts;
  // The least and the most that backoff waits in all.
  uint64_t min_wait;
  uint64_t max_wait;
  // The longest run, with the slowest attempts and the longest server waits that it obeys.
  uint64_t max_elapsed;
} ritenta_bounds;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Starts from the defaults.
ritenta_status ritenta_builder_init(struct ritenta_builder *builder);

// Sets one of RITENTA_OPTION_* to a count, a whole multiplier or a duration.
ritenta_status ritenta_builder_set(struct ritenta_builder *builder,
                                   uint32_t option,
                                   uint64_t value,
                                   ritenta_error *error);

// Sets an option from text, such as "unlimited", "1.5", "2m30s" or "+30%".
ritenta_status ritenta_builder_set_text(struct ritenta_builder *builder,
                                        uint32_t option,
                                        const char *value,
                                        size_t length,
                                        ritenta_error *error);

// Sets RITENTA_OPTION_DELAYS to a list of durations.
ritenta_status ritenta_builder_set_list(struct ritenta_builder *builder,
                                        uint32_t option,
                                        const uint64_t *values,
                                        size_t count,
                                        ritenta_error *error);

// ritenta_builder_set for one class of failures, which is added if it is new.
ritenta_status ritenta_builder_class_set(struct ritenta_builder *builder,
                                         const char *name,
                                         size_t name_length,
                                         uint32_t option,
                                         uint64_t value,
                                         ritenta_error *error);

// ritenta_builder_set_text for one class.
ritenta_status ritenta_builder_class_set_text(struct ritenta_builder *builder,
                                              const char *name,
                                              size_t name_length,
                                              uint32_t option,
                                              const char *value,
                                              size_t length,
                                              ritenta_error *error);

// ritenta_builder_set_list for one class.
ritenta_status ritenta_builder_class_set_list(struct ritenta_builder *builder,
                                              const char *name,
                                              size_t name_length,
                                              uint32_t option,
                                              const uint64_t *values,
                                              size_t count,
                                              ritenta_error *error);

// Checks the options together and fills in the defaults.
ritenta_status ritenta_builder_build(const struct ritenta_builder *builder,
                                     struct ritenta_policy *policy,
                                     ritenta_error *error);

// Builds the policy with the shortest delays whose last attempt starts after `outage`, whatever its jitter draws.
ritenta_status ritenta_builder_covering(const struct ritenta_builder *builder,
                                        uint64_t outage,
                                        struct ritenta_policy *policy,
                                        ritenta_error *error);

// The first `capacity` waits of a run in which every attempt fails. `count` gets how many were written.
ritenta_status ritenta_policy_schedule(const struct ritenta_policy *policy,
                                       uint64_t seed,
                                       uint64_t *waits,
                                       size_t capacity,
                                       size_t *count);

// Works out the bounds, without sampling.
ritenta_status ritenta_policy_bounds(const struct ritenta_policy *policy, struct ritenta_bounds *bounds);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif
