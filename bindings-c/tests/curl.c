// ritenta_curl.h over real sockets. The argument is the fault server's URL.
#include <jansson.h>
#include <netinet/in.h>
#include <ritenta_curl.h>
#include <sys/socket.h>
#include <unistd.h>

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
static CURL *curl;

static ritenta_outcome post(const char *url, const char *payload) {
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

static void a_redirect_leaves_an_idempotent_request_in_no_doubt(void) {
  char reply[400];
  const char *limited = ask("scripts", "{\"replies\": [{\"status\": 429}]}");
  snprintf(reply, sizeof reply, "{\"status\": 302, \"headers\": {\"location\": \"%s\"}}", limited);
  gives(reply, RITENTA_KIND_UNKNOWN, RITENTA_NONE);
  ritenta_outcome outcome;
  OK(ritenta_curl_request_outcome(curl, 1, CURLE_OK, body, length, &outcome));
  CHECK(outcome.kind == RITENTA_KIND_THROTTLED);
}

// Serves one connection in a child: the greeting, then an answer to each message, then it hangs up on the next.
static int converse(const char *greeting, const char *const *answers) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  socklen_t size = sizeof address;
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  CHECK(!bind(listener, (struct sockaddr *)&address, size) && !listen(listener, 1));
  CHECK(!getsockname(listener, (struct sockaddr *)&address, &size));
  if (fork() == 0) {
    const int peer = accept(listener, NULL, NULL);
    close(listener);
    const char *answer = greeting;
    while (answer && write(peer, answer, strlen(answer)) >= 0 && read(peer, body, sizeof body) > 0) answer = *answers++;
    _exit(0);
  }
  close(listener);
  return ntohs(address.sin_port);
}

static void a_post_that_libcurl_tried_to_send_again_may_have_taken_effect(void) {
  static const char *const answers[] = {"HTTP/1.1 204 No Content\r\n\r\n", NULL};
  char url[64];
  snprintf(url, sizeof url, "http://127.0.0.1:%d", converse("", answers));
  CHECK(post(url, "{}").kind == RITENTA_OUTCOME_SUCCESS);
  CHECK(post(url, "{}").kind == RITENTA_KIND_UNKNOWN);
}

static void a_prepared_post_is_sent_once_though_a_connection_was_free_to_reuse(void) {
  char url[256];
  snprintf(url, sizeof url, "%s", ask("scripts", "{\"replies\": [{\"fault\": \"close\"}, {}]}"));
  OK(ritenta_curl_prepare(curl, 0));
  CHECK(post(url, "{}").kind == RITENTA_KIND_UNKNOWN);
  OK(ritenta_curl_prepare(curl, 1));
}

static void a_mail_whose_reply_is_lost_may_have_gone(void) {
  static const char *const answers[] = {"250 ok\r\n", "250 ok\r\n", "250 ok\r\n", "354 go\r\n", NULL};
  char url[64];
  snprintf(url, sizeof url, "smtp://127.0.0.1:%d/test", converse("220 hello\r\n", answers));
  CURL *mail = curl_easy_init();
  FILE *text = tmpfile();
  struct curl_slist *to = curl_slist_append(NULL, "<bob@example.test>");
  curl_easy_setopt(mail, CURLOPT_URL, url);
  curl_easy_setopt(mail, CURLOPT_NOPROXY, "*");
  curl_easy_setopt(mail, CURLOPT_MAIL_RCPT, to);
  curl_easy_setopt(mail, CURLOPT_UPLOAD, 1L);
  curl_easy_setopt(mail, CURLOPT_READDATA, text);
  ritenta_outcome outcome;
  OK(ritenta_curl_outcome(mail, curl_easy_perform(mail), "", 0, &outcome));
  CHECK(outcome.kind == RITENTA_KIND_UNKNOWN);
  curl_easy_cleanup(mail);
  curl_slist_free_all(to);
  fclose(text);
}

int main(int count, char **arguments) {
  server = arguments[count - 1];
  TEST(gives("{}", RITENTA_OUTCOME_SUCCESS, RITENTA_NONE));
  TEST(gives("{\"gemini\": \"minute\", \"waitMs\": 1500}", RITENTA_KIND_THROTTLED, 1500000));
  TEST(CHECK(post(ask("scripts", "{\"replies\": [{\"gemini\": \"daily\"}]}"), "").kind == RITENTA_KIND_QUOTA));
  TEST(gives("{\"gemini\": \"bad-key\"}", RITENTA_KIND_PERMANENT, RITENTA_NONE));
  TEST(gives("{\"openai\": \"rate-limit\", \"waitMs\": 20}", RITENTA_KIND_THROTTLED, 20000));
  TEST(gives("{\"status\": 503, \"size\": 99, \"fault\": \"cut\"}", RITENTA_KIND_UNKNOWN, RITENTA_NONE));
  TEST(gives("{\"status\": 429, \"size\": 99, \"fault\": \"cut\"}", RITENTA_KIND_THROTTLED, RITENTA_NONE));
  TEST(gives("{\"size\": 99, \"fault\": \"cut\"}", RITENTA_KIND_UNKNOWN, RITENTA_NONE));
  TEST(gives("{\"fault\": \"reset\"}", RITENTA_KIND_UNKNOWN, RITENTA_NONE));
  TEST(gives("{\"fault\": \"close\"}", RITENTA_KIND_UNKNOWN, RITENTA_NONE));
  TEST(gives("{\"fault\": \"hang\"}", RITENTA_KIND_UNKNOWN, RITENTA_NONE));
  TEST(CHECK(post("nonsense://127.0.0.1", "").kind == RITENTA_KIND_PERMANENT));
  TEST(a_redirect_to_a_dead_port_may_have_taken_effect());
  TEST(a_dead_port_is_refused_even_after_a_reply_on_the_same_handle());
  TEST(a_redirect_leaves_an_idempotent_request_in_no_doubt());
  TEST(a_post_that_libcurl_tried_to_send_again_may_have_taken_effect());
  TEST(a_prepared_post_is_sent_once_though_a_connection_was_free_to_reuse());
  TEST(a_mail_whose_reply_is_lost_may_have_gone());
  return finish();
}
