// Ending a run from another thread. Include ritenta.hpp instead.
#ifndef RITENTA_CANCELLATION_HPP
#define RITENTA_CANCELLATION_HPP

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <utility>

#if __has_include(<version>)
#include <version>
#endif
#ifdef __cpp_lib_jthread
#include <stop_token>
#endif

#include "crossing.hpp"

namespace ritenta {
namespace detail {
class Subscription;
}

// Ends the runs that were given it, from any thread. A wait ends at once. An attempt is not interrupted.
class Cancellation {
 public:
  void cancel() {
    std::lock_guard lock(mutex_);
    cancelled_ = true;
    changed_.notify_all();
    for (const std::function<void()> *wake : waiters_) (*wake)();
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
  friend class detail::Subscription;
  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  mutable std::list<const std::function<void()> *> waiters_;
  bool cancelled_ = false;
};

// Holds a std::stop_token where the standard library has one. Its layout is the same without, so that files of
// C++17 and of C++20 can share Options.
class StopToken {
 public:
  StopToken() = default;

#ifdef __cpp_lib_jthread
  StopToken(const std::stop_token &token) {
    struct Link {
      explicit Link(const std::stop_token &token) : callback(token, [this] { cancellation.cancel(); }) {}
      Cancellation cancellation;
      std::stop_callback<std::function<void()>> callback;
    };
    const auto link = std::make_shared<Link>(token);
    cancellation_ = {link, &link->cancellation};
  }
#endif

  const Cancellation *cancellation() const { return cancellation_.get(); }

 private:
  std::shared_ptr<const Cancellation> cancellation_;
};

namespace detail {

// Has a cancellation call `wake`, for as long as this lives.
class Subscription {
 public:
  Subscription(const Cancellation &cancellation, const std::function<void()> &wake) : cancellation_(cancellation) {
    std::lock_guard lock(cancellation_.mutex_);
    place_ = cancellation_.waiters_.insert(cancellation_.waiters_.end(), &wake);
  }

  Subscription(const Subscription &) = delete;
  Subscription &operator=(const Subscription &) = delete;

  ~Subscription() {
    std::lock_guard lock(cancellation_.mutex_);
    cancellation_.waiters_.erase(place_);
  }

 private:
  const Cancellation &cancellation_;
  std::list<const std::function<void()> *>::iterator place_;
};

}  // namespace detail
}  // namespace ritenta

#endif
