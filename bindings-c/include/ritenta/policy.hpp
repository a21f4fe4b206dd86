// A policy and its builder. Include ritenta.hpp instead.
#ifndef RITENTA_POLICY_HPP
#define RITENTA_POLICY_HPP

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "crossing.hpp"

namespace ritenta {

// The rules of a run. It never changes, so threads may share it.
class Policy {
 public:
  class Builder;

  // The defaults.
  Policy() {
    ritenta_builder builder;
    detail::check(ritenta_builder_init(&builder));
    detail::configure(ritenta_builder_build, &builder, &policy_);
  }

  explicit Policy(const ritenta_policy &policy) : policy_(policy) {}

  static Policy from_json(std::string_view json) {
    ritenta_policy policy;
    detail::configure(ritenta_policy_from_json, &policy, json.data(), json.size());
    return Policy(policy);
  }

  std::string to_json() const {
    size_t length = 0;
    ritenta_policy_to_json(&policy_, nullptr, 0, &length);
    std::string json(length, '\0');
    detail::check(ritenta_policy_to_json(&policy_, json.data(), length + 1, &length));
    return json;
  }

  // For the C functions, such as ritenta_policy_bounds.
  const ritenta_policy *native() const noexcept { return &policy_; }

 private:
  ritenta_policy policy_;
};

// Collects options, each named by one of RITENTA_OPTION_*. A value of the wrong type does not compile, and one
// that is out of range throws PolicyError.
class Policy::Builder {
 public:
  Builder() { detail::check(ritenta_builder_init(&builder_)); }

  // The options that follow belong to this class of failures.
  Builder &in_class(std::string_view name) {
    class_ = name;
    return *this;
  }

  template <class Count, detail::IfCount<Count> = 0>
  Builder &set(ritenta_count_option option, Count value) {
    return set_number(option, static_cast<uint64_t>(value));
  }

  template <class Rep, class Period>
  Builder &set(ritenta_duration_option option, std::chrono::duration<Rep, Period> value) {
    return set_number(option, detail::micros(value));
  }

  // printf would write the fraction with the locale's own mark, so it is written as two whole numbers.
  Builder &set(ritenta_factor_option option, double value) {
    const uint64_t millionths = detail::rounded(value * 1e6);
    const std::string fraction = std::to_string(millionths % 1000000 + 1000000).substr(1);
    return set(option, std::to_string(millionths / 1000000) + "." + fraction);
  }

  // Any option, from text such as "unlimited", "2m30s" or "+30%".
  Builder &set(uint32_t option, std::string_view value) {
    return apply(ritenta_builder_set_text, ritenta_builder_class_set_text, option, value.data(), value.size());
  }

  // Without this, a 0 of the wrong type would be taken for a null pointer to text.
  Builder &set(uint32_t option, std::nullptr_t) = delete;

  Builder &set(ritenta_list_option option, const std::vector<Duration> &values) {
    std::vector<uint64_t> list(values.size());
    std::transform(values.begin(), values.end(), list.begin(), [](Duration each) { return detail::micros(each); });
    return apply(ritenta_builder_set_list, ritenta_builder_class_set_list, option, list.data(), list.size());
  }

  Policy build() const {
    ritenta_policy policy;
    detail::configure(ritenta_builder_build, &builder_, &policy);
    return Policy(policy);
  }

  // The policy with the shortest delays whose last attempt starts after the outage.
  Policy covering(Duration outage) const {
    ritenta_policy policy;
    detail::configure(ritenta_builder_covering, &builder_, detail::micros(outage), &policy);
    return Policy(policy);
  }

 private:
  Builder &set_number(uint32_t option, uint64_t value) {
    return apply(ritenta_builder_set, ritenta_builder_class_set, option, value);
  }

  template <class Whole, class InClass, class... Arguments>
  Builder &apply(Whole whole, InClass in_class, Arguments... arguments) {
    if (class_) {
      detail::configure(in_class, &builder_, class_->data(), class_->size(), arguments...);
    } else {
      detail::configure(whole, &builder_, arguments...);
    }
    return *this;
  }

  ritenta_builder builder_;
  std::optional<std::string> class_;
};

}  // namespace ritenta

#endif
