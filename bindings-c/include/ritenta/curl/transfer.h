// Turns a finished libcurl transfer into an outcome or an event. Include ritenta_curl.h instead.
#ifndef RITENTA_CURL_TRANSFER_H
#define RITENTA_CURL_TRANSFER_H

#include <curl/curl.h>
#include <string.h>

#include "../../ritenta.h"

// Call this before a transfer. When a reused connection dies before any reply, libcurl sends the request again by
// itself, even a POST. So a request that is not idempotent is given a fresh connection. libcurl does not keep to that
// after a redirect, so leave CURLOPT_FOLLOWLOCATION off for such a request, or use ritenta_curl_perform.
static inline ritenta_status ritenta_curl_prepare(CURL *curl, uint32_t idempotent) {
  if (!curl) return RITENTA_ERROR_NULL;
  curl_easy_setopt(curl, CURLOPT_FRESH_CONNECT, idempotent ? 0L : 1L);
  return RITENTA_OK;
}

// Whether libcurl may have sent any of the request. Its count of the bytes stays 0 in version 8.7 and for protocols
// such as SMTP, and there the start of the transfer has to stand in for it.
static inline int ritenta_curl_may_have_sent(CURL *curl) {
  long request_size = 0;
  curl_off_t began = 0;
  char *scheme = NULL;
  curl_easy_getinfo(curl, CURLINFO_REQUEST_SIZE, &request_size);
  curl_easy_getinfo(curl, CURLINFO_PRETRANSFER_TIME_T, &began);
  curl_easy_getinfo(curl, CURLINFO_SCHEME, &scheme);
  const int is_http = !scheme || curl_strnequal(scheme, "http", 4);
  const int is_counted = is_http && curl_version_info(CURLVERSION_NOW)->version_num >> 8 != 0x0807;
  return request_size > 0 || (!is_counted && began > 0);
}

// What a finished transfer came to, as the event for a ritenta_call. It includes the limits that the reply reports.
// `code` and `body` are as for ritenta_curl_outcome.
static inline ritenta_status ritenta_curl_event(CURL *curl, uint32_t attempt, CURLcode code, const char *body,
                                                size_t length, ritenta_event *event) {
  if (!curl) return RITENTA_ERROR_NULL;
  long http_status = 0, redirects = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &http_status);
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_COUNT, &redirects);
  const int sent = ritenta_curl_may_have_sent(curl);
  if (code == CURLE_OPERATION_TIMEDOUT && !sent) code = CURLE_COULDNT_CONNECT;

  ritenta_reply reply;
  ritenta_status status = ritenta_reply_init(&reply, (uint32_t)http_status);
  struct curl_header *header = NULL;
  while (!status && (header = curl_easy_nextheader(curl, CURLH_HEADER, -1, header))) {
    status = ritenta_reply_header(&reply, header->name, strlen(header->name), header->value, strlen(header->value));
  }
  if (!status) status = ritenta_reply_body(&reply, body, length);
  if (status) return status;
  return ritenta_reply_curl_event(&reply, (uint32_t)code, (uint64_t)sent, (uint64_t)redirects, attempt,
                                  ritenta_unix_now(), event);
}

// ritenta_curl_outcome for a request that you know to be idempotent or not. libcurl forgets the method of a request
// that was redirected, and a redirect leaves only a request that is not idempotent in doubt.
static inline ritenta_status ritenta_curl_request_outcome(CURL *curl, uint32_t idempotent, CURLcode code,
                                                          const char *body, size_t length, ritenta_outcome *outcome) {
  ritenta_event event;
  const ritenta_status status = ritenta_curl_event(curl, 1, code, body, length, &event);
  return status ? status : ritenta_event_outcome(&event, idempotent, outcome);
}

// `code` is what the transfer returned. `body` is what it received, or an empty text: it tells a spent quota
// from a rate limit. libcurl keeps the headers, so no header callback is needed.
static inline ritenta_status ritenta_curl_outcome(CURL *curl, CURLcode code, const char *body, size_t length,
                                                  ritenta_outcome *outcome) {
  return ritenta_curl_request_outcome(curl, 0, code, body, length, outcome);
}

#endif
