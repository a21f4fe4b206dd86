// Ritenta for C++17: ritenta::retry(policy, callable). Header-only, over the hosted libritenta.
// SPDX-License-Identifier: MIT OR Apache-2.0
#ifndef RITENTA_HPP
#define RITENTA_HPP

#include "ritenta/call.hpp"
#include "ritenta/failure.hpp"
#include "ritenta/policy.hpp"
#include "ritenta/result.hpp"
#include "ritenta/retry.hpp"
#include "ritenta/shared.hpp"
#include "ritenta/targets.hpp"

#endif
