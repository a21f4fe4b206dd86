// Reads the vectors that every language runs. `cargo xtask` writes them to vector_data.h as the values below.
#include <ritenta.h>
#include <stdlib.h>

#include "check.h"

// A JSON value. A text, a number, a boolean or a policy has its text, and a list or an object has its items.
typedef struct value {
  const char *key, *text;
  size_t count;
  const struct value *items;
} value;

#include "vector_data.h"

#define EACH(item, list) for (const value *item = (list)->items; item && item < (list)->items + (list)->count; item++)

static inline int same(const char *left, const char *right) { return strcmp(left, right) == 0; }

// A field that is absent is empty, as a null is, and also has no key.
static inline const value *field(const value *object, const char *key) {
  static const value absent = {NULL, "", 0, NULL};
  EACH(item, object) {
    if (same(item->key, key)) return item;
  }
  return &absent;
}

static inline const char *text(const value *object, const char *key) { return field(object, key)->text; }

static inline uint64_t whole(const value *item) { return *item->text ? strtoull(item->text, NULL, 10) : RITENTA_NONE; }

static inline uint64_t number(const value *object, const char *key) { return whole(field(object, key)); }

// A number of milliseconds, in microseconds.
static inline uint64_t ms(const value *item) {
  return *item->text ? (uint64_t)(strtod(item->text, NULL) * 1000 + 0.5) : RITENTA_NONE;
}

// A duration with a unit, such as "250ms", in microseconds.
static inline uint64_t span(const value *item) {
  static const char *const units[] = {"us", "ms", "s", "m", "h", "d"};
  static const double lengths[] = {1, 1e3, 1e6, 60e6, 3600e6, 86400e6};
  char *unit;
  const double count = strtod(item->text, &unit);
  for (size_t at = 0; at < 6; at++) {
    if (same(unit, units[at])) return (uint64_t)(count * lengths[at] + 0.5);
  }
  CHECK(!"the runner lacks this unit");
  return 0;
}

static inline int lists(const value *list, const char *wanted) {
  EACH(item, list) {
    if (same(item->text, wanted)) return 1;
  }
  return 0;
}

static inline uint32_t kind_named(const char *name) {
  uint32_t kind = RITENTA_KIND_REFUSED;
  while (*ritenta_kind_name(kind) && !same(ritenta_kind_name(kind), name)) kind++;
  return kind;
}

// Gives a builder the options of a policy document, or those of one of its classes.
static inline void set_options(ritenta_builder *builder, const value *options, const char *name) {
  static const char *const names[] = {"",           "maxAttempts",    "backoff",       "initialDelay",
                                      "multiplier", "maxDelay",       "delays",        "jitter",
                                      "deadline",   "attemptTimeout", "maxRetryAfter", "keyLifetime",
                                      "classes",    "whenRefused",    "resetAfter",    "idleTimeout"};
  EACH(each, options) {
    uint32_t option = RITENTA_OPTION_IDLE_TIMEOUT;
    while (option > 0 && !same(names[option], each->key)) option--;
    uint64_t delays[16];
    if (same(each->key, "classes")) {
      EACH(one, each) set_options(builder, one, one->key);
    } else if (option == RITENTA_OPTION_DELAYS) {
      EACH(delay, each) delays[delay - each->items] = span(delay);
      OK(name ? ritenta_builder_class_set_list(builder, TEXT(name), option, delays, each->count, NULL)
              : ritenta_builder_set_list(builder, option, delays, each->count, NULL));
    } else {
      OK(name ? ritenta_builder_class_set_text(builder, TEXT(name), option, TEXT(each->text), NULL)
              : ritenta_builder_set_text(builder, option, TEXT(each->text), NULL));
    }
  }
}

// The bare build has no JSON, so there the policy comes from a builder.
static inline ritenta_policy policy_of(const value *vector) {
  ritenta_policy policy;
#ifdef RITENTA_HOSTED
  OK(ritenta_policy_from_json(&policy, TEXT(text(vector, "policy")), NULL));
#else
  ritenta_builder builder;
  OK(ritenta_builder_init(&builder));
  set_options(&builder, field(vector, "policy"), NULL);
  OK(ritenta_builder_build(&builder, &policy, NULL));
#endif
  return policy;
}

// Makes a test of each case of a file, or of those that `applies` picks.
static inline void run_cases(const char *file, void (*check)(const value *), int (*applies)(const value *)) {
  const value *cases = field(&vectors, file);
  const int before = tests_passed + tests_failed;
  EACH(vector, cases) {
    if (applies && !applies(vector)) continue;
    TEST(check(vector));
    if (checks_failed)
      fprintf(stderr, "in case %d of %s: %s\n", (int)(vector - cases->items), file, text(vector, "name"));
  }
  if (tests_passed + tests_failed == before) TEST(CHECK(!"no case was run"));
}
