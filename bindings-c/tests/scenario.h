// Holds what a call does to what its scenario expects. The C and the C++ runner share it.
#include "vector.h"

typedef struct witness {
  const value *call;
  size_t starts, events;
} witness;

// The item of a list, or an empty value past its end.
static inline const value *item_at(const value *list, size_t index) {
  return index < list->count ? &list->items[index] : field(list, "\n");
}

static inline const value *expected(const witness *seen, const char *key) {
  return field(field(seen->call, "expect"), key);
}

// Gives the script of the attempt that has started.
static inline const value *saw_start(witness *seen, uint64_t now, const char *target, uint64_t timeout) {
  const size_t at = seen->starts++;
  const value *scripts = field(seen->call, "attempts");
  CHECK(now == ms(item_at(expected(seen, "startsMs"), at)));
  CHECK(same(target, item_at(expected(seen, "targets"), at)->text));
  CHECK(!expected(seen, "timeoutsMs")->key || timeout == ms(item_at(expected(seen, "timeoutsMs"), at)));
  return &scripts->items[at < scripts->count ? at : scripts->count - 1];
}

// `source` is NULL from a driver whose hook is not told who set the wait.
static inline void saw_event(witness *seen, const char *name, uint64_t attempts, uint64_t wait, const char *source) {
  const value *event = item_at(expected(seen, "events"), seen->events++);
  CHECK(same(name, text(event, "event")) && attempts == number(event, "attempt"));
  CHECK(wait == ms(field(event, "waitMs")) && (!source || same(source, text(event, "waitSource"))));
}

static inline void saw_end(const witness *seen, uint64_t now, ritenta_report report) {
  const char *stop = report.reason == RITENTA_REASON_CANCELLED ? "cancelled" : "stopped";
  CHECK(same(report.reason ? stop : "succeeded", expected(seen, "ending")->text));
  CHECK(now == ms(expected(seen, "endMs")));
  CHECK(seen->starts == expected(seen, "startsMs")->count && seen->events == expected(seen, "events")->count);
  const value *wanted = expected(seen, "report");
  if (!wanted->key) return;
  CHECK(same(ritenta_reason_name(report.reason), text(wanted, "reason")));
  CHECK(same(ritenta_kind_name(report.kind), text(wanted, "kind")) && report.attempts == number(wanted, "attempts"));
  // The vectors give this time to the nearest millisecond.
  const uint64_t retry_after = report.retry_after == RITENTA_NONE ? RITENTA_NONE : (report.retry_after + 500) / 1000;
  CHECK(retry_after == number(wanted, "retryAfterMs"));
}

// A setting of a budget, a breaker or a hedger.
typedef struct setting {
  uint32_t number;
  uint64_t amount;
} setting;

static inline setting setting_of(const value *item) {
  setting found = {0, whole(item)};
  if (same(item->key, "reserve")) found.number = RITENTA_SETTING_RESERVE;
  if (same(item->key, "threshold")) found.number = RITENTA_SETTING_THRESHOLD;
  if (same(item->key, "refill")) found.number = RITENTA_SETTING_REFILL, found.amount = span(item);
  if (same(item->key, "cooldown")) found.number = RITENTA_SETTING_COOLDOWN, found.amount = span(item);
  if (same(item->key, "after")) found.number = RITENTA_SETTING_AFTER, found.amount = span(item);
  if (same(item->key, "ratio")) found.number = RITENTA_SETTING_RATIO, found.amount = ms(item) * 1000;
  return found;
}

static inline uint64_t or_zero(uint64_t duration) { return duration == RITENTA_NONE ? 0 : duration; }
