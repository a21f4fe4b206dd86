// Calls inside calls.
// ritenta.h includes this, and states the conventions. Written by `cargo xtask generate`: do not edit.
#ifndef RITENTA_LAYERS_H
#define RITENTA_LAYERS_H

#include <stddef.h>
#include <stdint.h>

#include "call.h"

// What one or more calls have done, as a call around them must know it. Each field is 0 or 1.
typedef struct ritenta_effects {
  // A call has taken effect, may have, or may yet.
  uint32_t has_effect;
  // Another attempt of the outer call could repeat an effect that is in doubt.
  uint32_t forbids_repeat;
} ritenta_effects;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Reads what a call around this one must know of it now.
ritenta_status ritenta_call_effects(const ritenta_call *call, struct ritenta_effects *effects);

// Tells a call what the calls inside its attempts have done so far. Do so before you handle each event. If they
// forbid a repeat, the call stops as RITENTA_REASON_UNSAFE.
ritenta_status ritenta_call_set_inside(ritenta_call *call, const struct ritenta_effects *inside);

// Has an attempt of `outer` give back what it holds of each object that `inner` uses too, since `inner` would
// otherwise wait for its own caller. `attempt` and `target` are those of the outer attempt's action.
//
// Call it before the first poll of `inner`, once for each attempt around it, the nearest first. It changes only the
// objects of `outer`. If the two share a pacer, `inner` takes over the outer cost, and `shares_pacer` gets 1.
ritenta_status ritenta_call_hand_back(ritenta_call *outer,
                                      const ritenta_context *outer_context,
                                      uint32_t attempt,
                                      uint32_t target,
                                      ritenta_call *inner,
                                      const ritenta_context *inner_context,
                                      uint64_t now,
                                      uint32_t *shares_pacer);

#if defined(RITENTA_HOSTED)
// What the calls of ritenta_curl_perform on this thread have done since you last cleared this. Like `errno`, it is
// the thread's own. Clear it before an attempt that makes such calls, and read it afterwards.
struct ritenta_effects *ritenta_thread_effects(void);
#endif

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif
