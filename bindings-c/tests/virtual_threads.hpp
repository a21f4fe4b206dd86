// Threads on a virtual clock. One runs at a time, and time jumps to the next wake-up once all of them sleep.
#include <condition_variable>
#include <list>
#include <ritenta.hpp>
#include <thread>

class VirtualThreads : public ritenta::Clock {
 public:
  struct Thread {
    uint64_t wakes_at;
    std::thread thread{};
    bool is_done = false;
  };

  ritenta::Duration now() override { return ritenta::Duration(time_); }

  void sleep(ritenta::Duration delay) override {
    Thread *own = running_;
    own->wakes_at = time_ + static_cast<uint64_t>(delay.count());
    pass_to(nullptr);
    await_turn(own);
  }

  Thread &running() { return *running_; }
  void wake(Thread &thread) { thread.wakes_at = time_; }

  Thread &start(uint64_t delay, std::function<void()> work) {
    Thread &own = threads_.emplace_back(Thread{time_ + delay});
    own.thread = std::thread([this, &own, work] {
      await_turn(&own);
      work();
      own.is_done = true;
      pass_to(nullptr);
    });
    return own;
  }

  void join(const Thread &thread) {
    while (!thread.is_done) sleep(std::chrono::milliseconds(10));
  }

  // Runs until every thread is done.
  void run() {
    while (Thread *next = soonest()) {
      time_ = next->wakes_at;
      pass_to(next);
      await_turn(nullptr);
    }
    for (Thread &each : threads_) each.thread.join();
  }

 private:
  Thread *soonest() {
    Thread *first = nullptr;
    for (Thread &each : threads_) {
      if (!each.is_done && (!first || each.wakes_at < first->wakes_at)) first = &each;
    }
    return first;
  }

  void pass_to(Thread *thread) {
    std::lock_guard lock(mutex_);
    running_ = thread;
    changed_.notify_all();
  }

  void await_turn(Thread *thread) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return running_ == thread; });
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Thread> threads_;
  Thread *running_ = nullptr;
  uint64_t time_ = 0;
};
