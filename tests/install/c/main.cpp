// A user's C++ program: two refusals, then success.
#include <iostream>
#include <ritenta.hpp>

int main() {
  const auto policy = ritenta::Policy::from_json(R"({"delays": ["1ms", "2ms"]})");
  const auto calls = ritenta::retry(policy, [](const ritenta::Attempt &attempt) {
    if (attempt.number < 3) throw std::runtime_error("refused");
    return attempt.number;
  });
  std::cout << ritenta_version() << ": " << calls << " calls\n";
}
