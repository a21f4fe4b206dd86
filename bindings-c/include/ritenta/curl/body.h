// Keeps the body of a failed reply from the caller until it is known to be the last. Include ritenta_curl.h instead.
#ifndef RITENTA_CURL_BODY_H
#define RITENTA_CURL_BODY_H

#include <curl/curl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// A longer body of a failed reply is passed on, and its request is then not sent again.
#define RITENTA_CURL_HELD_LIMIT (1024u * 1024u)

// The body of one transfer, on its way to the caller's write callback.
typedef struct ritenta_curl_body {
  CURL *curl;
  curl_write_callback write;
  void *data;
  char *held;
  size_t length;
  // The caller has been given some of it, so no other reply can take its place.
  int is_passed_on;
} ritenta_curl_body;

// libcurl's own default.
static inline size_t ritenta_curl_write_file(char *bytes, size_t size, size_t count, void *file) {
  return fwrite(bytes, size, count, file ? (FILE *)file : stdout);
}

// Gives the caller what has been held, in pieces no larger than libcurl's. Says whether it took them all.
static inline int ritenta_curl_body_release(ritenta_curl_body *body) {
  int is_taken = 1;
  for (size_t at = 0; is_taken && at < body->length; at += CURL_MAX_WRITE_SIZE) {
    const size_t piece = body->length - at < CURL_MAX_WRITE_SIZE ? body->length - at : CURL_MAX_WRITE_SIZE;
    is_taken = body->write(body->held + at, 1, piece, body->data) == piece;
  }
  body->length = 0;
  return is_taken;
}

// The write callback that libcurl is given.
static inline size_t ritenta_curl_body_write(char *bytes, size_t size, size_t count, void *destination) {
  ritenta_curl_body *body = (ritenta_curl_body *)destination;
  const size_t length = size * count;
  long status = 0;
  if (length == 0) return 0;
  curl_easy_getinfo(body->curl, CURLINFO_RESPONSE_CODE, &status);
  if (status >= 400 && !body->is_passed_on && length <= RITENTA_CURL_HELD_LIMIT - body->length) {
    char *held = (char *)realloc(body->held, body->length + length);
    if (!held) return 0;
    memcpy(held + body->length, bytes, length);
    body->held = held;
    body->length += length;
    return length;
  }
  body->is_passed_on = 1;
  return ritenta_curl_body_release(body) ? body->write(bytes, size, count, body->data) : 0;
}

#endif
