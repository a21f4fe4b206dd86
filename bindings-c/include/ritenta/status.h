// How a function fails.
// ritenta.h includes this, and states the conventions. Written by `cargo xtask generate`: do not edit.
#ifndef RITENTA_STATUS_H
#define RITENTA_STATUS_H

#include <stddef.h>
#include <stdint.h>

#ifndef RITENTA_BARE
#define RITENTA_HOSTED
#endif

// Stands for a duration or a bound that is absent. Zero is always a real zero.
#define RITENTA_NONE 18446744073709551615ull

// RITENTA_OK, or one of RITENTA_ERROR_*.
typedef uint32_t ritenta_status;

// Why a call failed, in UTF-8 with a NUL at its end. It is written only when the call fails.
typedef struct ritenta_error {
  char message[512];
} ritenta_error;

#define RITENTA_OK 0

#define RITENTA_ERROR_NULL 1

#define RITENTA_ERROR_UNINITIALIZED 2

#define RITENTA_ERROR_NUMBER 3

#define RITENTA_ERROR_TEXT 4

#define RITENTA_ERROR_INVALID 5

#define RITENTA_ERROR_ORDER 6

#define RITENTA_ERROR_CAPACITY 7

#define RITENTA_ERROR_UNLISTED 8

#define RITENTA_ERROR_LEASE 9

#define RITENTA_ERROR_RANDOM 10

#define RITENTA_ERROR_IGNORED 11

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// What a status means. The text is static and never NULL.
const char *ritenta_status_text(ritenta_status status);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif
