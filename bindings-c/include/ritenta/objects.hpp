// The shared objects of one run, and their locks. Include ritenta.hpp instead.
#ifndef RITENTA_OBJECTS_HPP
#define RITENTA_OBJECTS_HPP

#include <set>
#include <vector>

#include "options.hpp"
#include "policy.hpp"

namespace ritenta::detail {

// Hold its lock around each step that is given the context, and around each use of a line.
class Objects {
 public:
  Objects(const Policy &policy, const Options &options) : options_(options) {
    context_.policy = policy.native();
    context_.budget = enlist(options.budget);
    context_.breaker = enlist(options.breaker);
    context_.pacer = enlist(options.pacer);
    context_.limits = limits_of(options.pacer);
    if (options.targets) enlist_targets(*options.targets);
    if (mutexes_.empty()) return;
    place = Place::next();
    positions_.resize(targets_.empty() ? 1 : targets_.size());
    context_.positions = positions_.data();
  }

  const ritenta_context *context() const { return &context_; }

  // Change it only before the run's first step.
  Place place{};

  // Every run takes the locks in the order of their addresses, so none can deadlock.
  void lock() {
    for (std::mutex *mutex : mutexes_) mutex->lock();
    for (size_t target = 0; target < positions_.size(); target++) {
      if (const Line *line = line_of(target)) positions_[target] = line->position(place);
    }
  }

  void unlock() {
    for (std::mutex *mutex : mutexes_) mutex->unlock();
  }

  // Joins the line of this target's pacer, unless the run is in it.
  void join_line(size_t target, const std::function<void()> &wake) {
    if (joined_) return;
    joined_ = line_of(target);
    joined_->join(place, wake);
  }

  // Leaves the line of this target's pacer if the run is in it, and wakes the first of the others.
  void wake_first(size_t target) {
    Line *line = line_of(target);
    if (!line) return;
    if (joined_ == line) std::exchange(joined_, nullptr)->leave(place);
    line->wake_first();
  }

 private:
  void enlist_targets(Targets &targets) {
    for (const Target &each : targets.targets_) {
      targets_.push_back(
          {each.name.data(), each.name.size(), enlist(each.breaker), enlist(each.pacer), limits_of(each.pacer)});
    }
    mutexes_.insert(&targets.mutex_);
    context_.targets = targets_.data();
    context_.target_count = targets_.size();
    context_.bench = &targets.bench_;
  }

  template <class Object>
  auto enlist(Object *object) -> decltype(&object->native_) {
    if (!object) return nullptr;
    mutexes_.insert(&object->mutex_);
    return &object->native_;
  }

  static ritenta_limits *limits_of(Pacer *pacer) { return pacer ? &pacer->limits_ : nullptr; }

  Line *line_of(size_t target) const {
    Pacer *pacer = options_.pacer || !options_.targets ? options_.pacer : (*options_.targets)[target].pacer;
    return pacer ? &pacer->line_ : nullptr;
  }

  const Options &options_;
  ritenta_context context_{};
  std::vector<ritenta_target> targets_;
  std::set<std::mutex *> mutexes_;
  std::vector<ritenta_position> positions_;
  Line *joined_ = nullptr;
};

}  // namespace ritenta::detail

#endif
