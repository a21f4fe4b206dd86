// ritenta_curl.h over real sockets. The argument is the fault server's URL.
#include <jansson.h>
#include <ritenta_curl.h>

#include "check.h"

static const char *server;
static char body[RITENTA_BODY_LIMIT];
static size_t length;

static size_t collect(char *data, size_t size, size_t count, void *unused) {
  (void)unused;
  memcpy(body + length, data, size * count);
  length += size * count;
  return size * count;
}

// One handle serves every request, as it does in a retry loop.
static ritenta_outcome post(const char *url, const char *payload) {
  static CURL *curl;
  if (!curl) curl = curl_easy_init();
  curl_easy_setopt(curl, CURLOPT_URL, url);
  curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
  curl_easy_setopt(curl, CURLOPT_POSTFIELDS, payload);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, collect);
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, 2000L);
  length = 0;
  const CURLcode code = curl_easy_perform(curl);
  ritenta_outcome outcome;
  OK(ritenta_curl_outcome(curl, code, body, length, &outcome));
  return outcome;
}

static const char *ask(const char *path, const char *payload) {
  static char url[256];
  snprintf(url, sizeof url, "%s/%s", server, path);
  CHECK(post(url, payload).kind == RITENTA_OUTCOME_SUCCESS);
  json_t *answer = json_loadb(body, length, 0, NULL);
  snprintf(url, sizeof url, "%s", json_string_value(json_object_get(answer, "url")));
  json_decref(answer);
  return url;
}

static void gives(const char *reply, uint32_t kind, uint64_t retry_after) {
  char script[512];
  snprintf(script, sizeof script, "{\"replies\": [%s]}", reply);
  const ritenta_outcome outcome = post(ask("scripts", script), "{}");
  CHECK(outcome.kind == kind && outcome.retry_after == retry_after);
}

static void a_redirect_to_a_dead_port_may_have_taken_effect(void) {
  char reply[400];
  snprintf(reply, sizeof reply, "{\"status\": 303, \"headers\": {\"location\": \"%s\"}}", ask("dead", ""));
  gives(reply, RITENTA_KIND_UNKNOWN, RITENTA_NONE);
}

static void a_dead_port_is_refused_even_after_a_reply_on_the_same_handle(void) {
  char dead[256];
  snprintf(dead, sizeof dead, "%s", ask("dead", ""));
  gives("{\"status\": 429, \"headers\": {\"retry-after\": \"9\"}}", RITENTA_KIND_THROTTLED, 9 * SECOND);
  const ritenta_outcome outcome = post(dead, "{}");
  CHECK(outcome.kind == RITENTA_KIND_REFUSED && outcome.retry_after == RITENTA_NONE);
}

int main(int count, char **arguments) {
  server = arguments[count - 1];
  TEST(gives("{}", RITENTA_OUTCOME_SUCCESS, RITENTA_NONE));
  TEST(gives("{\"gemini\": \"minute\", \"waitMs\": 1500}", RITENTA_KIND_THROTTLED, 1500000));
  TEST(gives("{\"gemini\": \"daily\"}", RITENTA_KIND_QUOTA, 8400000));
  TEST(gives("{\"gemini\": \"bad-key\"}", RITENTA_KIND_PERMANENT, RITENTA_NONE));
  TEST(gives("{\"openai\": \"rate-limit\", \"waitMs\": 20}", RITENTA_KIND_THROTTLED, 20000));
  TEST(gives("{\"status\": 503, \"size\": 99, \"fault\": \"cut\"}", RITENTA_KIND_REFUSED, RITENTA_NONE));
  TEST(gives("{\"size\": 99, \"fault\": \"cut\"}", RITENTA_KIND_UNKNOWN, RITENTA_NONE));
  TEST(gives("{\"fault\": \"reset\"}", RITENTA_KIND_UNKNOWN, RITENTA_NONE));
  TEST(gives("{\"fault\": \"close\"}", RITENTA_KIND_UNKNOWN, RITENTA_NONE));
  TEST(gives("{\"fault\": \"hang\"}", RITENTA_KIND_UNKNOWN, RITENTA_NONE));
  TEST(CHECK(post("nonsense://127.0.0.1", "").kind == RITENTA_KIND_PERMANENT));
  TEST(a_redirect_to_a_dead_port_may_have_taken_effect());
  TEST(a_dead_port_is_refused_even_after_a_reply_on_the_same_handle());
  return finish();
}
