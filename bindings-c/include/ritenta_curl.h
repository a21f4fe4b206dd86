// Turns a finished libcurl transfer into an outcome. Needs libcurl 7.84 or later.
// SPDX-License-Identifier: MIT OR Apache-2.0
#ifndef RITENTA_CURL_H
#define RITENTA_CURL_H

#include <curl/curl.h>
#include <string.h>

#include "ritenta.h"

// `code` is what the transfer returned. `body` is what it received, or an empty text: it tells a spent quota
// from a rate limit. libcurl keeps the headers, so no header callback is needed.
static inline ritenta_status ritenta_curl_outcome(CURL *curl, CURLcode code, const char *body, size_t length,
                                                  ritenta_outcome *outcome) {
  if (!curl) return RITENTA_ERROR_NULL;
  long http_status = 0, request_size = 0, redirects = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &http_status);
  curl_easy_getinfo(curl, CURLINFO_REQUEST_SIZE, &request_size);
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_COUNT, &redirects);

  ritenta_reply reply;
  ritenta_status status = ritenta_reply_init(&reply, (uint32_t)http_status);
  struct curl_header *header = NULL;
  while (!status && (header = curl_easy_nextheader(curl, CURLH_HEADER, -1, header))) {
    status = ritenta_reply_header(&reply, header->name, strlen(header->name), header->value, strlen(header->value));
  }
  if (!status) status = ritenta_reply_body(&reply, body, length);
  if (status) return status;
  return ritenta_reply_curl_outcome(&reply, (uint32_t)code, (uint64_t)request_size, (uint64_t)redirects,
                                    ritenta_unix_now(), outcome);
}

#endif
