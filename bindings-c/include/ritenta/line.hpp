// The calls that wait for one pacer. Include ritenta.hpp instead.
#ifndef RITENTA_LINE_HPP
#define RITENTA_LINE_HPP

#include <algorithm>
#include <atomic>
#include <functional>
#include <tuple>
#include <vector>

#include "crossing.hpp"

namespace ritenta::detail {

// What orders a call in a line.
struct Place {
  // The call's number, or that of the outer call whose position it has taken. A lower one comes first.
  uint64_t arrival;
  // The call's own number, which orders the calls inside one outer call.
  uint64_t number;

  static Place next() {
    static std::atomic<uint64_t> count;
    const uint64_t number = count.fetch_add(1, std::memory_order_relaxed);
    return {number, number};
  }
};

// Use it under its pacer's lock.
class Line {
 public:
  void join(Place place, const std::function<void()> &wake) { waiters_.insert(find(place), {place, &wake}); }
  void leave(Place place) { waiters_.erase(find(place)); }
  size_t size() const { return waiters_.size(); }

  void wake_first() const {
    if (!waiters_.empty()) (*waiters_.front().wake)();
  }

  // Where a call stands, or would if it joined.
  ritenta_position position(Place place) const {
    const auto found = find(place);
    const bool is_in_line = found != waiters_.end() && found->place.number == place.number;
    return {static_cast<uint32_t>(found - waiters_.begin()), static_cast<uint32_t>(size() - is_in_line)};
  }

 private:
  struct Waiter {
    Place place;
    const std::function<void()> *wake;
  };

  std::vector<Waiter>::const_iterator find(Place place) const {
    return std::partition_point(waiters_.begin(), waiters_.end(), [&](const Waiter &each) {
      return std::tie(each.place.arrival, each.place.number) < std::tie(place.arrival, place.number);
    });
  }

  std::vector<Waiter> waiters_;
};

}  // namespace ritenta::detail

#endif
