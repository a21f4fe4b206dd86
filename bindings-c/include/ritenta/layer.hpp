// What a call and the calls inside its attempts know of each other. Include ritenta.hpp instead.
#ifndef RITENTA_LAYER_HPP
#define RITENTA_LAYER_HPP

#include <memory>
#include <mutex>

#include "crossing.hpp"

namespace ritenta {

class Call;

namespace detail {

struct Layer;

// One attempt, as the calls inside it see it. It has no layer outside any attempt.
struct Scope {
  std::shared_ptr<Layer> layer;
  uint32_t attempt = 0;
  uint32_t target = 0;
};

// The attempt that this thread is making in `retry` or `retry_result`, if any.
inline thread_local const Scope *current_scope = nullptr;

// The part of a call that the calls inside it use. They may outlive the call, or run on other threads, so an
// outermost call and all inside it share one mutex. Take that before the lock of any shared object.
struct Layer {
  Layer(Call &call, Scope outer, bool answers_for_inside)
      : call(&call),
        outer(std::move(outer)),
        mutex(this->outer.layer ? this->outer.layer->mutex : own_mutex),
        answers_for_inside(answers_for_inside) {}

  // What the calls inside have done, as its own call must know it.
  ritenta_effects inside() const { return {effects > 0, hazards > 0}; }

  void begin_attempt(uint32_t attempt, bool is_new_work) {
    latest_attempt = attempt;
    if (!is_new_work) return;
    work_began_at = attempt;
    hazards = 0;
  }

  // Null once the call is gone.
  Call *call;
  const Scope outer;
  std::mutex own_mutex;
  std::mutex &mutex;
  // The caller said that the call is idempotent, which covers all that is inside it.
  const bool answers_for_inside;
  uint32_t latest_attempt = 0;
  // The attempts before this one did other work, which the later ones do not repeat.
  uint32_t work_began_at = 0;
  // How many calls inside have an effect, and how many forbid a repeat.
  int effects = 0;
  int hazards = 0;
};

// Tells every call around an inner one that its effects have changed.
inline void count_effects(const Scope &nearest, ritenta_effects before, ritenta_effects after) {
  const int more_effects = (after.has_effect != 0) - (before.has_effect != 0);
  int more_hazards = (after.forbids_repeat != 0) - (before.forbids_repeat != 0);
  for (const Scope *scope = &nearest; scope->layer; scope = &scope->layer->outer) {
    Layer &layer = *scope->layer;
    if (layer.answers_for_inside) more_hazards = 0;
    layer.effects += more_effects;
    if (scope->attempt >= layer.work_began_at) layer.hazards += more_hazards;
  }
}

// Whether a later attempt of a call around this scope has begun, and may do what is begun here.
inline bool is_superseded(const Scope &nearest) {
  for (const Scope *scope = &nearest; scope->layer; scope = &scope->layer->outer) {
    const Layer &layer = *scope->layer;
    if (layer.answers_for_inside) return false;
    if (scope->attempt >= layer.work_began_at && scope->attempt < layer.latest_attempt) return true;
  }
  return false;
}

}  // namespace detail
}  // namespace ritenta

#endif
