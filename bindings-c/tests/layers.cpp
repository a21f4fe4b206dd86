// The vectors of layers. Each is played through ritenta::Call, with the outer attempt given by hand. Those that need
// no second thread are played through ritenta::retry too, which finds the outer attempt by itself.
#include "scenario.hpp"
#include "virtual_threads.hpp"

using ritenta::Attempt;
using ritenta::Duration;
using ritenta::Failure;

class Play {
 public:
  Play(const value *vector, bool is_blocking) : vector_(vector), is_blocking_(is_blocking) {
    configure(vector, budget_, breaker_, pacer_);
    EACH(call, field(vector, "calls")) {
      threads_.start(ms(field(call, "atMs")), [this, call] { ignore_failure([&] { make_call(call, nullptr); }); });
    }
    threads_.run();
  }

  void check() {
    const value *expect = field(vector_, "expect");
    EACH(call, field(expect, "startsMs")) {
      std::vector<uint64_t> wanted;
      EACH(start, call) wanted.push_back(ms(start));
      CHECK(starts_[call->key] == wanted);
    }
    EACH(ending, field(expect, "endings")) {
      const ritenta_report report = endings_.at(ending->key);
      CHECK(same(ritenta_reason_name(report.reason), text(ending, "reason")));
      if (same(ending->text, "succeeded")) continue;
      CHECK(same(ritenta_kind_name(report.kind), text(ending, "kind")));
      CHECK(same(report.may_have_taken_effect ? "true" : "false", text(ending, "mayHaveTakenEffect")));
    }
    // No function reads what is used of a limit, but all the rest of it must fit, and then no more.
    EACH(used, field(expect, "used")) {
      const uint64_t rest = number(field(field(vector_, "pacer"), "limits"), used->key) - whole(used);
      CHECK(fits(used->key, rest) && !fits(used->key, 1));
    }
  }

 private:
  template <class Work>
  static void ignore_failure(Work work) {
    try {
      work();
    } catch (const std::runtime_error &) {
    }
  }

  bool fits(const char *name, uint64_t amount) {
    const auto policy = ritenta::Policy::from_json(R"({"deadline": "1s"})");
    ritenta::Options options;
    options.clock = &threads_, options.pacer = &pacer_, options.cost = {{"requests", 0}, {"tokens", 0}};
    options.cost[name] = amount;
    const auto nothing = [] { return std::error_code(); };
    return amount == 0 || ritenta::retry_result(policy, nothing, options);
  }

  void make_call(const value *call, const Attempt *outer) {
    const std::string name = text(call, "name");
    ritenta::Policy::Builder builder;
    builder.set(RITENTA_OPTION_MAX_ATTEMPTS, 3).set(RITENTA_OPTION_DELAYS, {Duration(SECOND), Duration(2 * SECOND)});
    const value *own = field(call, "policy");
    if (field(own, "maxAttempts")->key) builder.set(RITENTA_OPTION_MAX_ATTEMPTS, text(own, "maxAttempts"));
    const ritenta::Policy policy = builder.build();

    ritenta::Options options;
    options.clock = &threads_, options.idempotent = idempotent_of(call), options.cost = cost_of(field(call, "cost"));
    if (lists(field(call, "uses"), "pacer")) options.pacer = &pacer_;
    if (lists(field(call, "uses"), "breaker")) options.breaker = &breaker_;
    options.on_success = options.on_give_up = [&](const ritenta_report &report) { endings_[name] = report; };
    const auto work = [&](const Attempt &attempt) {
      const value *scripts = field(call, "attempts");
      const size_t index = starts_[name].size();
      starts_[name].push_back(static_cast<uint64_t>(threads_.now().count()));
      const value *steps = &scripts->items[std::min(index, scripts->count - 1)];
      if (!field(own, "attemptTimeout")->key) return take_steps(steps, attempt);
      // Nothing interrupts an attempt, so this one leaves its work running when its time is up.
      detach(steps, attempt);
      threads_.sleep(Duration(span(field(own, "attemptTimeout"))));
      throw Failure(RITENTA_KIND_UNKNOWN);
    };
    if (is_blocking_) return ritenta::retry(policy, work, options);

    options.outer = outer;
    ritenta::Call run(policy, options, [this, &thread = threads_.running()] { threads_.wake(thread); });
    while (const auto step = run.next()) {
      if (!step->attempt) {
        threads_.sleep(step->wait);
        continue;
      }
      try {
        work(*step->attempt);
        return run.succeed();
      } catch (const std::exception &error) {
        run.caught(error);
      }
    }
    run.rethrow();
  }

  VirtualThreads::Thread &detach(const value *steps, const Attempt &attempt) {
    return threads_.start(0, [this, steps, attempt] { ignore_failure([&] { take_steps(steps, attempt); }); });
  }

  void take_steps(const value *steps, const Attempt &attempt) {
    EACH(step, steps) {
      const value *call = field(step, "call");
      if (field(step, "sleepMs")->key) threads_.sleep(Duration(ms(field(step, "sleepMs"))));
      if (field(step, "fail")->key) throw Failure(kind_named(text(step, "fail")));
      if (call->key && field(step, "ignore")->key) ignore_failure([&] { make_call(call, &attempt); });
      if (call->key && !field(step, "ignore")->key) make_call(call, &attempt);
      if (field(step, "detach")->key) detach(field(step, "detach"), attempt);
      std::vector<VirtualThreads::Thread *> branches;
      EACH(branch, field(step, "all")) branches.push_back(&detach(branch, attempt));
      for (const auto *branch : branches) threads_.join(*branch);
    }
  }

  const value *vector_;
  const bool is_blocking_;
  VirtualThreads threads_;
  ritenta::Budget budget_;
  ritenta::Breaker breaker_;
  ritenta::Pacer pacer_;
  std::map<std::string, std::vector<uint64_t>> starts_;
  std::map<std::string, ritenta_report> endings_;
};

static int needs_nothing(const value *vector) { return !field(vector, "needs")->key; }

// C++ has no adapter that makes keys, and no hedger.
static int applies(const value *vector) {
  return !lists(field(vector, "needs"), "adapter") && !field(vector, "hedger")->key;
}

static void play_by_hand(const value *vector) { Play(vector, false).check(); }
static void play_blocking(const value *vector) { Play(vector, true).check(); }

int main() {
  run_cases("layers", play_by_hand, applies);
  run_cases("layers", play_blocking, needs_nothing);
  return finish();
}
