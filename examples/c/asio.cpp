// Boost.Asio coroutines that share a pacer and a breaker with blocking code.
//
//   c++ -std=c++20 asio.cpp $(pkg-config --cflags --libs ritenta) -pthread && ./a.out
#include <utility>
// Boost 1.74 needs that header, and does not include it.
#include <boost/asio.hpp>
#include <iostream>
#include <ritenta.hpp>
#include <thread>

namespace asio = boost::asio;
using namespace std::chrono_literals;

// ritenta::retry for a coroutine. Run it on a strand if several threads run its io_context. The arguments are taken
// by value, since a coroutine outlives the expression that starts it.
template <class Work>
auto async_retry(ritenta::Policy policy, Work work, ritenta::Options options)
    -> std::invoke_result_t<Work &, const ritenta::Attempt &> {
  const auto timer = std::make_shared<asio::steady_timer>(co_await asio::this_coro::executor);
  const auto wake = [timer, executor = timer->get_executor()] { asio::post(executor, [timer] { timer->cancel(); }); };
  ritenta::Call call(policy, options, wake);
  while (const std::optional<ritenta::Step> step = call.next()) {
    if (!step->attempt) {
      boost::system::error_code woken;
      timer->expires_after(step->wait);
      co_await timer->async_wait(asio::redirect_error(asio::use_awaitable, woken));
      continue;
    }
    std::optional<typename decltype(work(*step->attempt))::value_type> result;
    try {
      result.emplace(co_await work(*step->attempt));
    } catch (const std::exception &error) {
      call.caught(error);
      continue;
    }
    call.succeed();
    co_return std::move(*result);
  }
  call.rethrow();
}

// This stands for a service that takes two requests at a time, and refuses the first attempt of each call.
class Service {
 public:
  void begin(const ritenta::Attempt &attempt) {
    if (attempt.number == 1) throw boost::system::system_error(asio::error::connection_refused);
    if (++requests_ > 2) was_overloaded = true;
  }

  int end() {
    requests_--;
    return ++answers;
  }

  std::atomic<bool> was_overloaded = false;
  std::atomic<int> answers = 0;

 private:
  std::atomic<int> requests_ = 0;
};

int main() {
  const auto policy = ritenta::Policy::Builder().set(RITENTA_OPTION_INITIAL_DELAY, 10ms).build();
  ritenta::Pacer pacer;
  ritenta::Breaker breaker;
  pacer.set_concurrency(2);
  breaker.set(RITENTA_SETTING_THRESHOLD, 50);
  ritenta::Options options;
  options.pacer = &pacer;
  options.breaker = &breaker;
  options.idempotent = false;
  Service service;

  const auto ask_blocking = [&](const ritenta::Attempt &attempt) {
    service.begin(attempt);
    std::this_thread::sleep_for(5ms);
    return service.end();
  };
  std::thread blocking([&] {
    for (int call = 0; call < 10; call++) ritenta::retry(policy, ask_blocking, options);
  });

  asio::io_context context;
  const auto ask = [&](const ritenta::Attempt &attempt) -> asio::awaitable<int> {
    service.begin(attempt);
    asio::steady_timer reply(context, 5ms);
    co_await reply.async_wait(asio::use_awaitable);
    co_return service.end();
  };
  // A call inside a coroutine's attempt names that attempt, which then gives its place at the pacer back.
  const auto ask_inside = [&](const ritenta::Attempt &attempt) {
    ritenta::Options inner = options;
    inner.outer = &attempt;
    return async_retry(policy, ask, inner);
  };
  for (int call = 0; call < 10; call++) {
    asio::co_spawn(context, async_retry(policy, ask, options), asio::detached);
    asio::co_spawn(context, async_retry(policy, ask_inside, options), asio::detached);
  }
  context.run();
  blocking.join();

  std::cout << service.answers << " answers" << (service.was_overloaded ? ", with an overload\n" : "\n");
  return service.answers != 30 || service.was_overloaded;
}
