// Sleeping until a time has passed or another thread ends the wait. Include ritenta.hpp instead.
#ifndef RITENTA_CANCELLATION_HPP
#define RITENTA_CANCELLATION_HPP

#include <condition_variable>
#include <mutex>
#include <utility>

#include "crossing.hpp"

namespace ritenta {
namespace detail {
class Sleeper;
}

// Ends the runs that were given it, from any thread. A wait ends at once. An attempt is not interrupted.
class Cancellation {
 public:
  void cancel() {
    std::lock_guard lock(mutex_);
    cancelled_ = true;
    changed_.notify_all();
  }

  bool cancelled() const {
    std::lock_guard lock(mutex_);
    return cancelled_;
  }

  // Sleeps, and says whether it did so in full.
  bool sleep(Duration delay) const {
    std::unique_lock lock(mutex_);
    return !changed_.wait_for(lock, delay, [this] { return cancelled_; });
  }

 private:
  friend class detail::Sleeper;
  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  bool cancelled_ = false;
};

namespace detail {

// The sleep of one call. Its cancellation can end it, and so can another call that makes room in a pacer's line.
class Sleeper {
 public:
  explicit Sleeper(const Cancellation *cancellation) : cancellation_(cancellation ? *cancellation : never_) {}

  // Says whether another call ended the sleep.
  bool sleep(Duration delay) {
    std::unique_lock lock(cancellation_.mutex_);
    cancellation_.changed_.wait_for(lock, delay, [this] { return woken_ || cancellation_.cancelled_; });
    return std::exchange(woken_, false);
  }

  void set_woken(bool woken) {
    std::lock_guard lock(cancellation_.mutex_);
    woken_ = woken;
    if (woken) cancellation_.changed_.notify_all();
  }

 private:
  Cancellation never_;
  const Cancellation &cancellation_;
  bool woken_ = false;
};

}  // namespace detail
}  // namespace ritenta

#endif
