// Asks Gemini for a greeting, through its rate limits and overloads.
//
//   cc gemini.c $(pkg-config --cflags --libs ritenta libcurl) && GEMINI_API_KEY=... ./a.out
#include <ritenta_curl.h>
#include <stdio.h>
#include <stdlib.h>

static const char POLICY[] = "{\"initialDelay\": \"2s\", \"jitter\": \"+30%\", \"deadline\": \"55s\"}";
static const char PROMPT[] = "{\"contents\": [{\"parts\": [{\"text\": \"Say hello.\"}]}]}";
// Asking for a greeting twice does no harm. Make this 0 for a request that must not be repeated, such as a payment.
enum { IDEMPOTENT = 1 };

struct body {
  char text[1 << 20];
  size_t length;
};

static size_t collect(char *data, size_t size, size_t count, void *destination) {
  struct body *body = destination;
  if (size * count > sizeof body->text - body->length) return 0;
  memcpy(body->text + body->length, data, size * count);
  body->length += size * count;
  return size * count;
}

static void check(ritenta_status status) {
  if (status == RITENTA_OK) return;
  fprintf(stderr, "ritenta: %s\n", ritenta_status_text(status));
  exit(2);
}

static ritenta_outcome attempt(CURL *curl, struct body *body, uint64_t timeout) {
  ritenta_outcome outcome;
  body->length = 0;
  // To libcurl a timeout of zero is none, so round up.
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, timeout == RITENTA_NONE ? 0L : (long)(timeout / 1000 + 1));
  const CURLcode code = curl_easy_perform(curl);
  check(ritenta_curl_request_outcome(curl, IDEMPOTENT, code, body->text, body->length, &outcome));
  return outcome;
}

// Drives one run to its end, and gives the last step.
static ritenta_step call(CURL *curl, struct body *body, const ritenta_policy *policy) {
  ritenta_run run;
  ritenta_step step;
  uint64_t seed;
  check(ritenta_random_seed(&seed));
  check(ritenta_run_init(&run, seed));
  check(ritenta_run_set_idempotent(&run, IDEMPOTENT));
  check(ritenta_curl_prepare(curl, IDEMPOTENT));
  for (;;) {
    check(ritenta_run_next(&run, policy, ritenta_now(), &step));
    if (step.action == RITENTA_ACTION_ATTEMPT) {
      const ritenta_outcome outcome = attempt(curl, body, step.timeout);
      const int failed = outcome.kind != RITENTA_OUTCOME_SUCCESS;
      printf("attempt %u: %s\n", step.number, failed ? ritenta_kind_name(outcome.kind) : "success");
      check(ritenta_run_record(&run, policy, &outcome, ritenta_now(), &step));
    }
    if (step.action != RITENTA_ACTION_WAIT) return step;
    printf("waiting %.3f s, set by the %s\n", (double)step.delay / 1e6, ritenta_source_name(step.source));
    fflush(stdout);
    ritenta_sleep(step.delay);
  }
}

int main(void) {
  const char *key = getenv("GEMINI_API_KEY"), *base = getenv("GEMINI_BASE_URL");
  if (!key || strpbrk(key, "\r\n")) {
    fprintf(stderr, "Set GEMINI_API_KEY to a key, on one line.\n");
    return 2;
  }
  ritenta_policy policy;
  ritenta_error error;
  if (ritenta_policy_from_json(&policy, POLICY, strlen(POLICY), &error)) {
    fprintf(stderr, "%s\n", error.message);
    return 2;
  }

  static struct body body;
  char url[1024], authorization[1024];
  snprintf(url, sizeof url, "%s/v1beta/models/gemini-flash-latest:generateContent",
           base ? base : "https://generativelanguage.googleapis.com");
  snprintf(authorization, sizeof authorization, "x-goog-api-key: %s", key);
  struct curl_slist *headers =
      curl_slist_append(curl_slist_append(NULL, "Content-Type: application/json"), authorization);
  CURL *curl = curl_easy_init();
  curl_easy_setopt(curl, CURLOPT_URL, url);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
  curl_easy_setopt(curl, CURLOPT_POSTFIELDS, PROMPT);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, collect);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &body);

  const ritenta_step last = call(curl, &body, &policy);
  if (last.action == RITENTA_ACTION_DONE) {
    printf("%.*s\n", (int)body.length, body.text);
  } else {
    printf("gave up: %s\n", ritenta_reason_name(last.reason));
  }
  curl_easy_cleanup(curl);
  curl_slist_free_all(headers);
  return last.action != RITENTA_ACTION_DONE;
}
