// The clocks, the sleep and the seed.
// ritenta.h includes this, and states the conventions. Written by `cargo xtask generate`: do not edit.
#ifndef RITENTA_PLATFORM_H
#define RITENTA_PLATFORM_H

#include <stddef.h>
#include <stdint.h>

#include "status.h"

#ifdef RITENTA_HOSTED

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Reads a monotonic clock, for `now`.
uint64_t ritenta_now(void);

// Reads the wall clock, for `unix_now`.
uint64_t ritenta_unix_now(void);

// Sleeps for at least this long. Signals do not cut it short.
void ritenta_sleep(uint64_t delay);

// Takes a seed from the system's random source.
ritenta_status ritenta_random_seed(uint64_t *seed);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif

#endif
