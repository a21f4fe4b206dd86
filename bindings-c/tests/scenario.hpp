// Reads a vector's settings into the C++ types. The runners of scenarios and of layers share it.
#include <ritenta.hpp>

#include "scenario.h"

inline ritenta::Cost cost_of(const value *amounts) {
  ritenta::Cost cost;
  EACH(each, amounts) cost[each->key] = whole(each);
  return cost;
}

inline std::optional<bool> idempotent_of(const value *call) {
  if (!field(call, "idempotent")->key) return std::nullopt;
  return same(text(call, "idempotent"), "true");
}

inline void configure(const value *vector, ritenta::Budget &budget, ritenta::Breaker &breaker, ritenta::Pacer &pacer) {
  for (const char *object : {"budget", "breaker"}) {
    EACH(each, field(vector, object)) {
      const auto [number, amount] = setting_of(each);
      const ritenta::Duration duration(amount);
      if (number == RITENTA_SETTING_RESERVE) budget.set(RITENTA_SETTING_RESERVE, amount);
      if (number == RITENTA_SETTING_REFILL) budget.set(RITENTA_SETTING_REFILL, duration);
      if (number == RITENTA_SETTING_RATIO) budget.set(RITENTA_SETTING_RATIO, static_cast<double>(amount) / 1e6);
      if (number == RITENTA_SETTING_THRESHOLD) breaker.set(RITENTA_SETTING_THRESHOLD, amount);
      if (number == RITENTA_SETTING_COOLDOWN) breaker.set(RITENTA_SETTING_COOLDOWN, duration);
    }
  }
  const value *settings = field(vector, "pacer");
  EACH(each, field(settings, "limits")) pacer.add_limit(each->key, each->text);
  if (field(settings, "concurrency")->key) pacer.set_concurrency(number(settings, "concurrency"));
}
