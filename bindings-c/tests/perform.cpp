// ritenta_curl_perform over real sockets. The argument is the fault server's URL.
#include <jansson.h>
#include <ritenta_curl.h>

#include <ritenta.hpp>

#include "check.h"

static const char *server;
static const auto quick = ritenta::Policy::from_json(R"({"initialDelay": "1ms", "attemptTimeout": "1s"})");

static size_t collect(char *bytes, size_t size, size_t count, void *text) {
  static_cast<std::string *>(text)->append(bytes, size * count);
  return size * count;
}

// A handle that points at a script of replies.
struct Client {
  explicit Client(const std::string &replies) {
    curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
    const std::string script = R"({"replies": )" + replies + "}";
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, script.c_str());
    json_t *answer = ask(std::string(server) + "/scripts");
    log = json_string_value(json_object_get(answer, "log"));
    url = json_string_value(json_object_get(answer, "url"));
    curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, "{}");
    json_decref(answer);
  }

  ~Client() { curl_easy_cleanup(curl); }

  CURLcode perform(uint32_t idempotence = RITENTA_IDEMPOTENCE_YES) {
    return ritenta_curl_perform(curl, collect, &body, idempotence, quick.native(), &report);
  }

  // How many whole requests the script has had. None may have come before the time that a reply asked for.
  size_t requests() {
    curl_easy_reset(curl);
    curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
    json_t *answer = ask(log);
    const size_t count = json_array_size(json_object_get(answer, "requests"));
    CHECK(json_integer_value(json_object_get(answer, "early")) == 0);
    json_decref(answer);
    return count;
  }

  json_t *ask(const std::string &address) {
    std::string text;
    curl_easy_setopt(curl, CURLOPT_URL, address.c_str());
    CHECK(ritenta_curl_perform(curl, collect, &text, RITENTA_IDEMPOTENCE_YES, nullptr, nullptr) == CURLE_OK);
    return json_loads(text.c_str(), 0, nullptr);
  }

  CURL *curl = curl_easy_init();
  std::string url, log, body;
  ritenta_report report;
};

static void the_callback_sees_only_the_success() {
  Client client(R"([{"gemini": "minute", "waitMs": 200}, {"fault": "hang"}, {"status": 503, "body": "busy"},
                    {"body": "hello"}])");
  CHECK(client.perform() == CURLE_OK && client.body == "hello");
  CHECK(client.report.reason == 0 && client.report.attempts == 4 && client.requests() == 4);
}

static void or_else_only_the_last_failure() {
  Client client(R"([{"status": 503, "body": "busy"}, {"status": 404, "size": 40000}])");
  CHECK(client.perform() == CURLE_HTTP_RETURNED_ERROR && client.body == std::string(40000, 'x'));
  CHECK(client.report.reason == RITENTA_REASON_PERMANENT && client.requests() == 2);
}

static void a_spent_quota_is_read_though_the_handle_fails_on_errors() {
  Client client(R"([{"gemini": "daily"}])");
  curl_easy_setopt(client.curl, CURLOPT_FAILONERROR, 1L);
  CHECK(client.perform() == CURLE_HTTP_RETURNED_ERROR && client.report.reason == RITENTA_REASON_QUOTA);
  CHECK(client.requests() == 1);
}

static void a_body_that_the_callback_has_begun_is_not_fetched_again() {
  for (const char *first : {R"({"size": 100, "fault": "cut"})", R"({"status": 503, "size": 2000000})"}) {
    Client client(std::string("[") + first + ", {}]");
    CHECK(client.perform() != CURLE_OK && client.report.reason == RITENTA_REASON_INTERRUPTED);
    CHECK((client.body.size() == 50 || client.body.size() == 2000000) && client.requests() == 1);
  }
}

static void a_payment_is_sent_once_though_an_outer_retry_is_around_it() {
  for (const char *lost : {R"({"fault": "close"})", R"({"size": 100, "fault": "cut"})"}) {
    Client client(std::string(R"([{"status": 429}, )") + lost + ", {}]");
    const auto pay = [&] {
      if (client.perform(RITENTA_IDEMPOTENCE_NO)) throw std::runtime_error("the payment failed");
    };
    try {
      ritenta::retry(quick, pay);
    } catch (const std::runtime_error &) {
    }
    CHECK(client.report.may_have_taken_effect && client.requests() == 2);
  }
}

static void a_redirected_payment_is_not_sent_again_by_libcurl() {
  for (const std::string reply : {R"({"fault": "close"})", "{}"}) {
    Client payment("[" + reply + ", {}]");
    Client client(R"([{"status": 307, "headers": {"location": ")" + payment.url + R"("}}])");
    curl_easy_setopt(client.curl, CURLOPT_FOLLOWLOCATION, 1L);
    const bool is_lost = client.perform(RITENTA_IDEMPOTENCE_NO) != CURLE_OK;
    CHECK(is_lost == (reply != "{}") && payment.requests() == 1);
    CHECK(client.report.reason == (is_lost ? RITENTA_REASON_UNSAFE : 0u));
  }
}

static void a_body_from_a_read_callback_is_never_sent_in_part() {
  Client client(R"([{"status": 503}, {}])");
  FILE *file = tmpfile();
  fputs("the whole file", file);
  rewind(file);
  curl_easy_setopt(client.curl, CURLOPT_UPLOAD, 1L);
  curl_easy_setopt(client.curl, CURLOPT_READDATA, file);
  CHECK(client.perform() == CURLE_READ_ERROR && client.requests() == 1);
  fclose(file);
}

static void a_bad_argument_sends_nothing() {
  Client client("[{}]");
  CHECK(client.perform(3) == CURLE_BAD_FUNCTION_ARGUMENT && client.requests() == 0);
  CHECK(ritenta_curl_perform(nullptr, nullptr, nullptr, RITENTA_IDEMPOTENCE_YES, nullptr, nullptr) != CURLE_OK);
}

int main(int count, char **arguments) {
  server = arguments[count - 1];
  TEST(the_callback_sees_only_the_success());
  TEST(or_else_only_the_last_failure());
  TEST(a_spent_quota_is_read_though_the_handle_fails_on_errors());
  TEST(a_body_that_the_callback_has_begun_is_not_fetched_again());
  TEST(a_payment_is_sent_once_though_an_outer_retry_is_around_it());
  TEST(a_redirected_payment_is_not_sent_again_by_libcurl());
  TEST(a_body_from_a_read_callback_is_never_sent_in_part());
  TEST(a_bad_argument_sends_nothing());
  return finish();
}
