// Reading HTTP replies and error codes.
// ritenta.h includes this, and states the conventions. Written by `cargo xtask generate`: do not edit.
#ifndef RITENTA_REPLY_H
#define RITENTA_REPLY_H

#include <stddef.h>
#include <stdint.h>

#include "run.h"

// The most of an error body that is worth reading. A longer one is ignored.
#define RITENTA_BODY_LIMIT 65536

// Reads an HTTP reply piece by piece: the status, each header, then the body of a failure. It keeps no text but
// the error's short name.
typedef struct ritenta_reply {
  uint64_t opaque[80];
} ritenta_reply;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Starts on a reply with this status. Give 0 if a status line will supply it.
ritenta_status ritenta_reply_init(struct ritenta_reply *reply, uint32_t http_status);

// Reads one header. One that is unknown or malformed is ignored.
ritenta_status ritenta_reply_header(struct ritenta_reply *reply,
                                    const char *name,
                                    size_t name_length,
                                    const char *value,
                                    size_t value_length);

// Reads one raw line, as CURLOPT_HEADERFUNCTION delivers them. A status line starts a new reply.
ritenta_status ritenta_reply_header_line(struct ritenta_reply *reply, const char *line, size_t length);

#if defined(RITENTA_HOSTED)
// Reads the whole body, after the headers. One that is cut off, too long, too deep or not JSON adds nothing.
ritenta_status ritenta_reply_body(struct ritenta_reply *reply, const char *body, size_t length);
#endif

// The outcome that this reply is: a success if its status is below 400. `unix_now` measures a date only when
// the reply has no Date header.
ritenta_status ritenta_reply_outcome(const struct ritenta_reply *reply, uint64_t unix_now, ritenta_outcome *outcome);

// ritenta_reply_outcome for a libcurl transfer, given its CURLcode, CURLINFO_REQUEST_SIZE and
// CURLINFO_REDIRECT_COUNT. ritenta_curl.h calls this for you.
ritenta_status ritenta_reply_curl_outcome(const struct ritenta_reply *reply,
                                          uint32_t code,
                                          uint64_t request_size,
                                          uint64_t redirects,
                                          uint64_t unix_now,
                                          ritenta_outcome *outcome);

// The failure that a code of one of RITENTA_DOMAIN_* is, such as "ECONNRESET" or "40P01". A code that is not
// listed gives RITENTA_ERROR_UNLISTED, and an outcome of kind RITENTA_KIND_UNKNOWN.
ritenta_status ritenta_classify_code(uint32_t domain, const char *code, size_t length, ritenta_outcome *outcome);

// ritenta_classify_code for a code that is a number, as those of libcurl, gRPC, MySQL and SQLite are. For
// RITENTA_DOMAIN_SYSTEM it is an `errno` or a Winsock error, which the bare build does not know.
ritenta_status ritenta_classify_number(uint32_t domain, uint32_t code, ritenta_outcome *outcome);

// Writes 1 if a request may be sent again after a lost reply, by its method or because it has an
// Idempotency-Key header, and otherwise 0.
ritenta_status ritenta_is_idempotent(const char *method, size_t length, uint32_t has_key, uint32_t *idempotent);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif
