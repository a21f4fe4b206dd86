// Ritenta decides whether and when to retry. SPDX-License-Identifier: MIT OR Apache-2.0
//
// - You own every struct, and none needs freeing. An opaque one holds no pointer, and may be copied.
// - Times and durations are microseconds. `now` reads any one monotonic clock, and `unix_now` counts from 1970.
// - A function returns RITENTA_OK (0), or a status that ritenta_status_text explains. One that fails changes
//   no run, call, builder or shared object.
// - Text comes in as a pointer and a length. It goes out into `buffer` with a NUL after it, and `length` gets its
//   length without the NUL. If they do not fit in `capacity`, the status is RITENTA_ERROR_CAPACITY.
// - `error` may be NULL, and so may a pointer whose length is 0. Any other NULL is RITENTA_ERROR_NULL unless the
//   function says otherwise. The pointers of one call must not overlap.
// - Later versions may add kinds, reasons and statuses. Numbers never change, and sizes only with the soname.
// - With libritenta_bare, define RITENTA_BARE: that build has no JSON, scanner, clock, sleep or random seed.
#ifndef RITENTA_H
#define RITENTA_H

// Start here. A policy holds the rules, and a run applies them to one operation.
#include "ritenta/policy.h"
#include "ritenta/run.h"

// What a run's loop needs beside them.
#include "ritenta/documents.h"
#include "ritenta/names.h"
#include "ritenta/platform.h"
#include "ritenta/reply.h"
#include "ritenta/status.h"

// For event loops, limits, failover and streams.
#include "ritenta/call.h"
#include "ritenta/layers.h"
#include "ritenta/scanner.h"
#include "ritenta/shared.h"

// For a server that must not carry out a request twice.
#include "ritenta/idempotency.h"

#endif
