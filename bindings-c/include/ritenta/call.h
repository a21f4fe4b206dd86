// A call, for an event loop, with limits, failover, hedging and streams.
// ritenta.h includes this, and states the conventions. Written by `cargo xtask generate`: do not edit.
#ifndef RITENTA_CALL_H
#define RITENTA_CALL_H

#include <stddef.h>
#include <stdint.h>

#include "reply.h"
#include "shared.h"

// Wait for an attempt in flight to end. Handle RITENTA_EVENT_SLEPT if `delay` passes first.
#define RITENTA_ACTION_AWAIT 5

// Abort this attempt, and poll on.
#define RITENTA_ACTION_ABORT 6

// Log this moment if you like, and poll on.
#define RITENTA_ACTION_NOTIFY 7

// The line of this target's pacer has moved, and this call is not in it. Give RITENTA_EVENT_WOKEN to the call
// that has been in that line the longest, and poll on. If you do not, that call goes a little later by itself.
#define RITENTA_ACTION_WAKE 8

// Pass this attempt's stream on to its reader. When the stream ends, handle that as the attempt's end.
#define RITENTA_ACTION_DELIVER 9

// The attempt succeeded. For a stream that was delivered: it ended well, or its reader left.
#define RITENTA_EVENT_SUCCEEDED 1

// The attempt failed, or its stream did after it was delivered.
#define RITENTA_EVENT_FAILED 2

// The attempt's timeout passed, or a delivered stream's, and you have aborted it.
#define RITENTA_EVENT_TIMED_OUT 3

// The attempt worked, and its result is not yet the one that you are polling for.
#define RITENTA_EVENT_NOT_YET 4

// The attempt's stream gave its first content.
#define RITENTA_EVENT_CONTENT 5

// The `delay` of a wait or an await is over.
#define RITENTA_EVENT_SLEPT 6

// A wait in a pacer's line was cut short by another call's RITENTA_ACTION_WAKE.
#define RITENTA_EVENT_WOKEN 7

// The caller gave up. This may come at any point, and gives back all that the call holds.
#define RITENTA_EVENT_CANCELLED 8

// The call must not begin, since a later attempt of the call around it may do the same work.
#define RITENTA_EVENT_WITHHELD 9

// The rate limits that the headers of a reply report. All zeros stand for none.
typedef struct ritenta_allowance {
  uint64_t opaque[16];
} ritenta_allowance;

// What happened. Start from all zeros, or have ritenta_reply_event or ritenta_scanner_event write it.
typedef struct ritenta_event {
  // One of RITENTA_EVENT_*.
  uint32_t event;
  // The attempt that it is about. An event about one that is no longer in flight is ignored.
  uint32_t attempt;
  // Failed: what the error shows, with RITENTA_NONE unless the server asked for a wait. A `kind` of 0 is an
  // error that shows nothing. That counts as unknown if it is retried, and otherwise not against the service.
  ritenta_outcome failure;
  // Failed: not 0 if an earlier request of the attempt may have been accepted, as when a redirect was followed.
  uint32_t doubt;
  // Failed: not 0 if the key, the account or the model is at fault, so that another target may serve the call.
  uint32_t rejected;
  // Failed: not 0 if the fault is in your own program, and so says nothing about the service.
  uint32_t local;
  // Failed: not 0 if you do not want it retried. The shared objects still hear what the service did.
  uint32_t declined;
  // Failed: not 0 if this target cannot serve this request, as when a prompt is too long for it, and another may.
  uint32_t failover;
  // Failed: not 0 if the service works and this request alone failed, as when a content filter refused it.
  uint32_t blameless;
  // Failed: not 0 if the service said that it is unavailable, as with a 503.
  uint32_t unavailable;
  // Failed: not 0 if a receiver says that work has begun for the request's key, and cannot give its outcome.
  uint32_t unsettled;
  // Failed: not 0 if a receiver has replayed this failure as the stored outcome of the request's key.
  uint32_t settled;
  // For your messages: the reply's status or 0, and the service's short name for the error or an empty text.
  uint32_t http_status;
  char code[48];
  struct ritenta_allowance allowance;
} ritenta_event;

// One operation, for an event loop. It does all that a ritenta_run does, and adds limits, targets, hedging and
// streams. At most two of its attempts are in flight at once.
//
// Poll it and carry out each action, until one says to wait, await or deliver. Then handle what happens next, and
// poll again. The call is over once it says stop or done. Cancel it before you abandon it, or the places that it
// holds under a concurrency limit are lost.
typedef struct ritenta_call {
  uint64_t opaque[320];
} ritenta_call;

// Where a call stands in the line of a pacer, or would stand if it joined.
typedef struct ritenta_position {
  // How many calls are before it.
  uint32_t ahead;
  // How many other calls are in the line.
  uint32_t others;
} ritenta_position;

// What a call works with. Pass the same to each of its functions. All but the policy may be NULL. The objects do
// not lock: threads need a mutex around each function that is given them. All calls that share an object must
// read the same clock.
typedef struct ritenta_context {
  const ritenta_policy *policy;
  ritenta_budget *budget;
  ritenta_breaker *breaker;
  ritenta_pacer *pacer;
  // The pacer's limits. They need a pacer, and always the same one.
  ritenta_limits *limits;
  ritenta_hedger *hedger;
  // The targets in order of preference, and the bench that was prepared from this list.
  const ritenta_target *targets;
  size_t target_count;
  ritenta_bench *bench;
  // Without this, a pacer serves calls in the order that they came. A driver that orders each line itself gives
  // the call's position for each target, or one position if there are no targets.
  const struct ritenta_position *positions;
} ritenta_context;

// What to do now. A field that belongs to another action is 0, or RITENTA_NONE if it is a duration.
typedef struct ritenta_action {
  // One of RITENTA_ACTION_*. After an attempt has been started, poll on. After a wait, handle
  // RITENTA_EVENT_SLEPT.
  uint32_t action;
  // Attempt, abort, deliver and done: the attempt's number, which is 1 for the first.
  uint32_t attempt;
  // The index of a target: that of the attempt, of the line, or else of the call's last attempt.
  uint32_t target;
  // Notify: one of RITENTA_MOMENT_*.
  uint32_t moment;
  // Wait, and notify of a retry: one of RITENTA_SOURCE_*.
  uint32_t source;
  // Wait: 1 if the call is in the line of the target's pacer. It keeps its place from one wait to the next.
  uint32_t in_line;
  // Attempt: 1 if it follows a poll or a healthy session, and so repeats nothing of the attempts before it.
  uint32_t is_new_work;
  // Attempt: how long it may take. Deliver: how long the stream may stay silent. Either may be RITENTA_NONE.
  uint64_t timeout;
  // Wait, await, and notify of a retry or a wait: for how long, counted from the last event. An await may have
  // none, and so may the notice of a wait whose end nobody can tell.
  uint64_t delay;
} ritenta_action;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The outcome for a ritenta_run, from an event that is a success or a failure. An outcome cannot express doubt, so
// a refusal that is in doubt becomes RITENTA_KIND_UNKNOWN unless the operation is idempotent.
ritenta_status ritenta_event_outcome(const struct ritenta_event *event, uint32_t idempotent, ritenta_outcome *outcome);

// ritenta_reply_outcome for a call: the success or the failure that this reply is, with the limits that it
// reports. Set `doubt` afterwards if a redirect was followed.
ritenta_status ritenta_reply_event(const ritenta_reply *reply,
                                   uint32_t attempt,
                                   uint64_t unix_now,
                                   struct ritenta_event *event);

// ritenta_reply_curl_outcome for a call. ritenta_curl.h calls this for you.
ritenta_status ritenta_reply_curl_event(const ritenta_reply *reply,
                                        uint32_t code,
                                        uint64_t request_size,
                                        uint64_t redirects,
                                        uint32_t attempt,
                                        uint64_t unix_now,
                                        struct ritenta_event *event);

// Starts a call of an idempotent operation.
ritenta_status ritenta_call_init(struct ritenta_call *call, uint64_t seed, uint64_t now);

// Replaces the seed. It is first read when an attempt fails, so finding one can wait until then.
ritenta_status ritenta_call_set_seed(struct ritenta_call *call, uint64_t seed);

// Says with one of RITENTA_IDEMPOTENCE_* whether an attempt that may have taken effect can be made again.
ritenta_status ritenta_call_set_idempotence(struct ritenta_call *call, uint32_t idempotence);

// Says what each attempt costs, in up to four parts. Do so before the first poll.
ritenta_status ritenta_call_set_cost(struct ritenta_call *call,
                                     const ritenta_cost *parts,
                                     size_t count,
                                     ritenta_error *error);

// Says what to do next. Asked again after an action that waits or ends the call, it gives that action again.
ritenta_status ritenta_call_poll(struct ritenta_call *call,
                                 const struct ritenta_context *context,
                                 struct ritenta_action *action);

// Takes in what happened.
ritenta_status ritenta_call_handle(struct ritenta_call *call,
                                   const struct ritenta_context *context,
                                   const struct ritenta_event *event,
                                   uint64_t now);

// Says what an attempt really cost, so that the limits correct their count. Do so just before you handle its end.
ritenta_status ritenta_call_settle(struct ritenta_call *call,
                                   const struct ritenta_context *context,
                                   uint32_t attempt,
                                   const ritenta_cost *parts,
                                   size_t count,
                                   uint64_t now,
                                   ritenta_error *error);

// Reads the call's state at its last event.
ritenta_status ritenta_call_report(const struct ritenta_call *call, ritenta_report *report);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif
