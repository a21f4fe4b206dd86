// Reading a stream of server-sent events.
// ritenta.h includes this, and states the conventions. Written by `cargo xtask generate`: do not edit.
#ifndef RITENTA_SCANNER_H
#define RITENTA_SCANNER_H

#include <stddef.h>
#include <stdint.h>

#include "call.h"

#ifdef RITENTA_HOSTED

// Follows one event stream of Gemini, OpenAI, Anthropic or OpenRouter, fed to it in pieces of any size. It finds
// where the content begins, whether the stream fails, and whether it ends as it should.
typedef struct ritenta_scanner {
  uint64_t opaque[2112];
} ritenta_scanner;

// How far a stream has come.
typedef struct ritenta_scan {
  // One of RITENTA_SIGNAL_*. After an error, nothing more is learned from the stream.
  uint32_t signal;
  // 0 while you must hold back all that was fed, which ends after 1 MiB at most. When it first is 1, handle
  // RITENTA_EVENT_CONTENT: the stream is its reader's from then on. It can be, and have failed as well.
  uint32_t committed;
} ritenta_scan;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Writes 1 if a reply with this Content-Type is for a scanner, and otherwise 0.
ritenta_status ritenta_is_event_stream(const char *content_type, size_t length, uint32_t *answer);

// Starts on a new stream.
ritenta_status ritenta_scanner_init(struct ritenta_scanner *scanner);

// Reads the next bytes, as CURLOPT_WRITEFUNCTION delivers them.
ritenta_status ritenta_scanner_feed(struct ritenta_scanner *scanner,
                                    const char *data,
                                    size_t length,
                                    struct ritenta_scan *scan);

// Says that no more bytes will come. Call it when the connection breaks too, since the last bytes may say why.
// The signal is then the end, or an error if the stream stopped short.
ritenta_status ritenta_scanner_finish(struct ritenta_scanner *scanner, struct ritenta_scan *scan);

// What a finished stream came to, as the event for a call: the failure that the scanner signalled, or else a
// success. For a ritenta_run, pass it through ritenta_event_outcome.
ritenta_status ritenta_scanner_event(const struct ritenta_scanner *scanner,
                                     uint32_t attempt,
                                     uint64_t unix_now,
                                     ritenta_event *event);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif

#endif
