// Asks Gemini for a greeting, through its rate limits and overloads.
//
//   cc gemini.c $(pkg-config --cflags --libs ritenta libcurl) && GEMINI_API_KEY=... ./a.out
#include <ritenta_curl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void) {
  const char *key = getenv("GEMINI_API_KEY"), *base = getenv("GEMINI_BASE_URL");
  if (!key || strpbrk(key, "\r\n")) {
    fprintf(stderr, "Set GEMINI_API_KEY to a key, on one line.\n");
    return 2;
  }
  char url[1024], authorization[1024];
  snprintf(url, sizeof url, "%s/v1beta/models/gemini-flash-latest:generateContent",
           base ? base : "https://generativelanguage.googleapis.com");
  snprintf(authorization, sizeof authorization, "x-goog-api-key: %s", key);
  struct curl_slist *headers =
      curl_slist_append(curl_slist_append(NULL, "Content-Type: application/json"), authorization);
  CURL *curl = curl_easy_init();
  curl_easy_setopt(curl, CURLOPT_URL, url);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
  curl_easy_setopt(curl, CURLOPT_POSTFIELDS, "{\"contents\": [{\"parts\": [{\"text\": \"Say hello.\"}]}]}");

  const char rules[] = "{\"initialDelay\": \"2s\", \"attemptTimeout\": \"20s\", \"deadline\": \"55s\"}";
  ritenta_policy policy;
  ritenta_report report;
  if (ritenta_policy_from_json(&policy, rules, strlen(rules), NULL)) return 2;
  const CURLcode code = ritenta_curl_perform(curl, NULL, stdout, RITENTA_IDEMPOTENCE_YES, &policy, &report);
  if (code) printf("\n%s; gave up: %s", curl_easy_strerror(code), ritenta_reason_name(report.reason));
  printf("\n");

  curl_easy_cleanup(curl);
  curl_slist_free_all(headers);
  return code != CURLE_OK;
}
