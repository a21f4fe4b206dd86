// The kinds of failure, the reasons to stop, and the other named numbers.
// ritenta.h includes this, and states the conventions. Written by `cargo xtask generate`: do not edit.
#ifndef RITENTA_NAMES_H
#define RITENTA_NAMES_H

#include <stddef.h>
#include <stdint.h>

// ---- What a failure says about the call's effect.

// The call certainly had no effect.
#define RITENTA_KIND_REFUSED 1
// A rate limit refused the call.
#define RITENTA_KIND_THROTTLED 2
// The call may have taken effect.
#define RITENTA_KIND_UNKNOWN 3
// An allowance is spent.
#define RITENTA_KIND_QUOTA 4
// The same call will fail again.
#define RITENTA_KIND_PERMANENT 5

// ---- Why a run stopped.

// The caller cancelled.
#define RITENTA_REASON_CANCELLED 1
// The same call would fail again.
#define RITENTA_REASON_PERMANENT 2
// An allowance is spent.
#define RITENTA_REASON_QUOTA 3
// The call may have taken effect, and is not idempotent.
#define RITENTA_REASON_UNSAFE 4
// The policy's or the class's attempts are used up.
#define RITENTA_REASON_ATTEMPTS 5
// The server asked for longer than `maxRetryAfter`.
#define RITENTA_REASON_RETRY_AFTER 6
// The wait would end at or after the deadline.
#define RITENTA_REASON_DEADLINE 7
// The wait would end at or after `keyLifetime`.
#define RITENTA_REASON_EXPIRED 8
// An outer run is already retrying this run's failure.
#define RITENTA_REASON_NESTED 9
// The breaker is open.
#define RITENTA_REASON_BREAKER 10
// The budget has no token left.
#define RITENTA_REASON_BUDGET 11
// A stream failed after its first content, so it cannot be tried again.
#define RITENTA_REASON_INTERRUPTED 12

// ---- Who set a wait.

// The policy's schedule.
#define RITENTA_SOURCE_BACKOFF 1
// The server, which asked for longer than the schedule.
#define RITENTA_SOURCE_SERVER 2
// The pacer. Such a wait is no retry, and more of them may follow.
#define RITENTA_SOURCE_PACER 3
// The breaker, under `whenRefused: "wait"`. Such a wait is no retry either.
#define RITENTA_SOURCE_BREAKER 4
// The budget, under `whenRefused: "wait"`.
#define RITENTA_SOURCE_BUDGET 5
// The targets, all of which are benched.
#define RITENTA_SOURCE_TARGETS 6
// The call's batch, which has paused.
#define RITENTA_SOURCE_BATCH 7

// ---- Whether a call that may have taken effect can be made again.

// It must not be made again.
#define RITENTA_IDEMPOTENCE_NO 0
// It can be made again, on any target.
#define RITENTA_IDEMPOTENCE_YES 1
// Only on the same target, since a key proves nothing to another server.
#define RITENTA_IDEMPOTENCE_BY_KEY 2

// ---- Whose error code it is.

// POSIX and `getaddrinfo` names, and the codes of Node, undici and Bun. Numbers differ between systems, so only names
// are known.
#define RITENTA_DOMAIN_SYSTEM 1
// libcurl's `CURLcode`, as a number.
#define RITENTA_DOMAIN_CURL 2
// A gRPC status, as a number or a name.
#define RITENTA_DOMAIN_GRPC 3
// PostgreSQL's SQLSTATE.
#define RITENTA_DOMAIN_POSTGRES 4
// A MySQL server or client error number.
#define RITENTA_DOMAIN_MYSQL 5
// A SQLite result code, as a number or a name.
#define RITENTA_DOMAIN_SQLITE 6
// A Prisma error code.
#define RITENTA_DOMAIN_PRISMA 7

// ---- Whether a breaker lets calls through.

// Calls pass.
#define RITENTA_BREAKER_CLOSED 1
// Calls are refused. The first to come after the cooldown becomes the probe.
#define RITENTA_BREAKER_OPEN 2
// One probe decides whether to close.
#define RITENTA_BREAKER_HALF_OPEN 3

// ---- What a call notifies its driver of.

// An attempt failed, and the wait for the next one begins.
#define RITENTA_MOMENT_RETRY 1
// The call stopped, and was not cancelled.
#define RITENTA_MOMENT_GIVE_UP 2
// An attempt other than the first succeeded. For a stream, like the next, this is when it ends well.
#define RITENTA_MOMENT_RECOVERY 3
// The first attempt succeeded.
#define RITENTA_MOMENT_SUCCESS 4
// A shared object makes the call wait.
#define RITENTA_MOMENT_WAIT 5

// ---- How far a stream has come.

// It carries nothing of the answer, so an attempt that fails after it can be repeated unseen.
#define RITENTA_SIGNAL_PREAMBLE 1
// It carries some of the answer.
#define RITENTA_SIGNAL_CONTENT 2
// It reports a failure.
#define RITENTA_SIGNAL_ERROR 3
// It closes the answer.
#define RITENTA_SIGNAL_END 4

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The library's version, such as "0.1.0".
const char *ritenta_version(void);

// The name of one of RITENTA_KIND_*, such as "throttled". Names are static, and empty for any other number.
const char *ritenta_kind_name(uint32_t kind);

// The name of one of RITENTA_REASON_*.
const char *ritenta_reason_name(uint32_t reason);

// The name of one of RITENTA_SOURCE_*.
const char *ritenta_source_name(uint32_t source);

// The name of one of RITENTA_BREAKER_*.
const char *ritenta_breaker_state_name(uint32_t state);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif
