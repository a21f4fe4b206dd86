// The exceptions of calls that stopped in doubt. Include ritenta.hpp instead.
//
// A call that ran on another thread or in a coroutine may be unseen by the call around it. Its exception is then all
// that reaches the outer call, which knows it by its identity.
#ifndef RITENTA_DOUBTFUL_ERRORS_HPP
#define RITENTA_DOUBTFUL_ERRORS_HPP

#include <algorithm>
#include <exception>
#include <list>
#include <mutex>

#include "crossing.hpp"

#ifdef RITENTA_HAS_EXCEPTIONS

namespace ritenta::detail {

class DoubtfulErrors {
 public:
  // It is never destroyed, since threads may still be making calls when the program exits.
  static DoubtfulErrors &all() {
    static DoubtfulErrors *const all = new DoubtfulErrors;
    return *all;
  }

  // Says whether the call that last gave up on this error forbids a repeat.
  void note(const std::exception_ptr &error, bool forbids_repeat) {
    std::lock_guard lock(mutex_);
    errors_.remove(error);
    if (!forbids_repeat) return;
    errors_.push_back(error);
    if (errors_.size() > MOST) errors_.pop_front();
  }

  // Whether it has this error, or one that std::throw_with_nested wrapped in it.
  bool has(const std::exception_ptr &thrown, const std::exception &error) const {
    if (lists(thrown)) return true;
    const auto *wrapper = dynamic_cast<const std::nested_exception *>(&error);
    if (!wrapper || !wrapper->nested_ptr()) return false;
    try {
      wrapper->rethrow_nested();
    } catch (const std::exception &cause) {
      return has(wrapper->nested_ptr(), cause);
    } catch (...) {
      return false;
    }
  }

 private:
  // An error is kept until this many later calls have stopped in doubt.
  static constexpr size_t MOST = 1024;

  bool lists(const std::exception_ptr &error) const {
    std::lock_guard lock(mutex_);
    return std::find(errors_.begin(), errors_.end(), error) != errors_.end();
  }

  mutable std::mutex mutex_;
  std::list<std::exception_ptr> errors_;
};

}  // namespace ritenta::detail

#endif
#endif
