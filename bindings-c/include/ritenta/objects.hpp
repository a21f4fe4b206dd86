// The shared objects of one run, and their locks. Include ritenta.hpp instead.
#ifndef RITENTA_OBJECTS_HPP
#define RITENTA_OBJECTS_HPP

#include <set>

#include "options.hpp"
#include "policy.hpp"

namespace ritenta::detail {

// Hold its lock around each use of the context or of a line.
class Objects {
 public:
  Objects(const Policy &policy, const Options &options) : options_(options) {
    context_.policy = policy.native();
    context_.budget = enlist(options.budget);
    context_.breaker = enlist(options.breaker);
    context_.pacer = enlist(options.pacer);
    context_.limits = limits_of(options.pacer);
    if (!options.targets) return;
    for (const Target &each : options.targets->targets_) {
      targets_.push_back(
          {each.name.data(), each.name.size(), enlist(each.breaker), enlist(each.pacer), limits_of(each.pacer)});
    }
    mutexes_.insert(&options.targets->mutex_);
    context_.targets = targets_.data();
    context_.target_count = targets_.size();
    context_.bench = &options.targets->bench_;
  }

  const ritenta_context *context() const { return &context_; }

  // Every run takes the locks in the order of their addresses, so none can deadlock.
  void lock() {
    for (std::mutex *mutex : mutexes_) mutex->lock();
  }

  void unlock() {
    for (std::mutex *mutex : mutexes_) mutex->unlock();
  }

  // Joins the back of the line of this target's pacer, unless the run already has a place.
  void keep_place(size_t target, Sleeper &sleeper) {
    if (line_) return;
    line_ = &line_of(target);
    place_ = line_->insert(line_->end(), &sleeper);
  }

  // Gives up the run's place, if it has one, and wakes the first in the line of this target's pacer.
  void wake_first(size_t target) {
    if (line_) {
      (*place_)->set_woken(false);
      std::exchange(line_, nullptr)->erase(place_);
    }
    if (!line_of(target).empty()) line_of(target).front()->set_woken(true);
  }

 private:
  template <class Object>
  auto enlist(Object *object) -> decltype(&object->native_) {
    if (!object) return nullptr;
    mutexes_.insert(&object->mutex_);
    return &object->native_;
  }

  static ritenta_limits *limits_of(Pacer *pacer) { return pacer ? &pacer->limits_ : nullptr; }

  std::list<Sleeper *> &line_of(size_t target) const {
    Pacer *own = options_.targets ? (*options_.targets)[target].pacer : nullptr;
    return (own ? own : options_.pacer)->line_;
  }

  const Options &options_;
  ritenta_context context_{};
  std::vector<ritenta_target> targets_;
  std::set<std::mutex *> mutexes_;
  std::list<Sleeper *> *line_ = nullptr;
  std::list<Sleeper *>::iterator place_;
};

}  // namespace ritenta::detail

#endif
