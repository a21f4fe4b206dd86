// curl_easy_perform with retries. Include ritenta_curl.h instead.
#ifndef RITENTA_CURL_PERFORM_H
#define RITENTA_CURL_PERFORM_H

#include <limits.h>

#include "body.h"
#include "transfer.h"

// One request, over all its attempts.
typedef struct ritenta_curl_request {
  ritenta_call call;
  ritenta_context context;
  ritenta_curl_body body;
  // How the last transfer ended.
  CURLcode code;
  // An earlier attempt may have used up what a read callback gives.
  int has_sent;
  // The requests that libcurl has begun in this transfer, and whether it was kept from repeating one.
  long requests;
  int has_refused_repeat;
} ritenta_curl_request;

// libcurl rewinds a body that it holds itself, but a read callback would give only the rest of its body. This takes
// that callback's place, and claims more than fits, which libcurl reports as CURLE_READ_ERROR.
static inline size_t ritenta_curl_refuse_to_read(char *bytes, size_t size, size_t count, void *unused) {
  (void)bytes, (void)unused;
  return size * count + 1;
}

// libcurl calls this before each request. It follows a redirect on a reused connection, and sends that request again
// if the connection dies. So each redirect allows one more request, and no other is sent.
static inline int ritenta_curl_refuse_to_repeat(void *data, char *peer, char *own, int peer_port, int own_port) {
  ritenta_curl_request *request = (ritenta_curl_request *)data;
  long redirects = 0;
  (void)peer, (void)own, (void)peer_port, (void)own_port;
  curl_easy_getinfo(request->body.curl, CURLINFO_REDIRECT_COUNT, &redirects);
  request->has_refused_repeat = request->requests++ > redirects;
  return request->has_refused_repeat ? CURL_PREREQFUNC_ABORT : CURL_PREREQFUNC_OK;
}

static inline ritenta_status ritenta_curl_tell(ritenta_curl_request *request, uint32_t type, uint32_t attempt) {
  ritenta_event event;
  memset(&event, 0, sizeof event);
  event.event = type;
  event.attempt = attempt;
  return ritenta_call_handle(&request->call, &request->context, &event, ritenta_now());
}

// Makes one transfer, and tells the call how it ended.
static inline ritenta_status ritenta_curl_attempt(ritenta_curl_request *request, const ritenta_action *action) {
  ritenta_curl_body *body = &request->body;
  // To libcurl a timeout of zero is none, so it is rounded up.
  const uint64_t timeout = action->timeout / 1000 + 1;
  const int has_timeout = action->timeout != RITENTA_NONE;
  if (has_timeout) curl_easy_setopt(body->curl, CURLOPT_TIMEOUT_MS, timeout < INT_MAX ? (long)timeout : (long)INT_MAX);
  if (request->has_sent) curl_easy_setopt(body->curl, CURLOPT_READFUNCTION, ritenta_curl_refuse_to_read);
  body->length = 0;
  request->requests = 0;
  request->code = curl_easy_perform(body->curl);
  if (request->has_refused_repeat) request->code = CURLE_GOT_NOTHING;
  if (has_timeout) curl_easy_setopt(body->curl, CURLOPT_TIMEOUT_MS, 0L);
  request->has_sent |= ritenta_curl_may_have_sent(body->curl);

  ritenta_event event;
  ritenta_status status =
      ritenta_curl_event(body->curl, action->attempt, request->code, body->held, body->length, &event);
  if (status) return status;
  if (event.event == RITENTA_EVENT_FAILED) {
    uint64_t seed;
    if (request->code == CURLE_OK) request->code = CURLE_HTTP_RETURNED_ERROR;
    if (action->attempt == 1 && !ritenta_random_seed(&seed)) ritenta_call_set_seed(&request->call, seed);
    if (body->is_passed_on) status = ritenta_curl_tell(request, RITENTA_EVENT_CONTENT, action->attempt);
  }
  return status ? status : ritenta_call_handle(&request->call, &request->context, &event, ritenta_now());
}

static inline ritenta_status ritenta_curl_drive(ritenta_curl_request *request) {
  ritenta_action action;
  ritenta_status status;
  while (!(status = ritenta_call_poll(&request->call, &request->context, &action))) {
    if (action.action == RITENTA_ACTION_DONE || action.action == RITENTA_ACTION_STOP) break;
    if (action.action == RITENTA_ACTION_ATTEMPT) status = ritenta_curl_attempt(request, &action);
    if (action.action == RITENTA_ACTION_WAIT) {
      ritenta_sleep(action.delay);
      status = ritenta_curl_tell(request, RITENTA_EVENT_SLEPT, 0);
    }
    if (status) break;
  }
  return status;
}

// Takes the place of curl_easy_perform, and blocks until the request has succeeded or its run has stopped.
//
// `write` and `data` take the place of CURLOPT_WRITEFUNCTION and CURLOPT_WRITEDATA, which libcurl cannot be asked for.
// They get the body of one reply alone: the success, or else the last failure. If `write` is NULL, `data` is a FILE,
// or NULL for stdout. `idempotence` is one of RITENTA_IDEMPOTENCE_*. `policy` may be NULL for the defaults, and
// `report` may be NULL.
//
// It returns the code of the last transfer, or CURLE_HTTP_RETURNED_ERROR if that had a status of 400 or above. A body
// that comes from a read callback cannot be sent twice, and its retry ends with CURLE_READ_ERROR.
//
// libcurl cannot be asked for an option, so this cannot put back those that it sets. Set them again if you need them:
// - FAILONERROR, FRESH_CONNECT and the two above, always.
// - TIMEOUT_MS, if the policy has a deadline or an attempt timeout. It is left at 0.
// - PREREQFUNCTION, with RITENTA_IDEMPOTENCE_NO. It is left at NULL.
// - READFUNCTION, before a retry. Set it, or set it to NULL, before a later upload on the same handle.
static inline CURLcode ritenta_curl_perform(CURL *curl, curl_write_callback write, void *data, uint32_t idempotence,
                                            const ritenta_policy *policy, ritenta_report *report) {
  ritenta_policy defaults;
  ritenta_curl_request request;
  memset(&request, 0, sizeof request);
  if (report) memset(report, 0, sizeof *report);
  if (!policy) ritenta_policy_from_json(&defaults, "{}", 2, NULL);
  request.context.policy = policy ? policy : &defaults;
  request.body.curl = curl;
  request.body.write = write ? write : ritenta_curl_write_file;
  request.body.data = data;
  if (ritenta_call_init(&request.call, 0, ritenta_now()) || ritenta_call_set_idempotence(&request.call, idempotence) ||
      ritenta_curl_prepare(curl, idempotence)) {
    return CURLE_BAD_FUNCTION_ARGUMENT;
  }

  // With FAILONERROR, libcurl drops the body that tells a spent quota from a rate limit.
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, 0L);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, ritenta_curl_body_write);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &request.body);
  if (idempotence == RITENTA_IDEMPOTENCE_NO) {
    curl_easy_setopt(curl, CURLOPT_PREREQFUNCTION, ritenta_curl_refuse_to_repeat);
    curl_easy_setopt(curl, CURLOPT_PREREQDATA, &request);
  }
  const ritenta_status status = ritenta_curl_drive(&request);
  if (idempotence == RITENTA_IDEMPOTENCE_NO) curl_easy_setopt(curl, CURLOPT_PREREQFUNCTION, (curl_prereq_callback)0);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, request.body.write);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, data);
  ritenta_curl_body_release(&request.body);
  free(request.body.held);
  if (status) return CURLE_BAD_FUNCTION_ARGUMENT;

  ritenta_effects effects;
  ritenta_call_effects(&request.call, &effects);
  ritenta_thread_effects()->has_effect |= effects.has_effect;
  ritenta_thread_effects()->forbids_repeat |= effects.forbids_repeat;
  if (report) ritenta_call_report(&request.call, report);
  return request.code;
}

#endif
