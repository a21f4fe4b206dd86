// Streams a greeting from Gemini with libcurl's multi interface, and prints its events. If Flash fails or is spent,
// Flash-Lite takes over. If it is slow to begin, Flash-Lite is asked beside it. Nothing is ever printed twice.
//
//   cc multi.c $(pkg-config --cflags --libs ritenta libcurl) && GEMINI_API_KEY=... ./a.out
#include <ritenta_curl.h>
#include <stdio.h>
#include <stdlib.h>

#define TEXT(literal) literal, sizeof literal - 1

static const char POLICY[] = "{\"attemptTimeout\": \"20s\", \"deadline\": \"55s\"}";
static const char PROMPT[] = "{\"contents\": [{\"parts\": [{\"text\": \"Say hello.\"}]}]}";
static const ritenta_target MODELS[] = {{TEXT("gemini-flash-latest"), NULL, NULL, NULL},
                                        {TEXT("gemini-flash-lite-latest"), NULL, NULL, NULL}};

// One attempt. It is in flight while it has a handle.
struct transfer {
  CURL *curl;
  uint32_t attempt, is_delivered;
  uint64_t times_out_at;
  ritenta_scanner scanner;
  ritenta_scan scan;
  // What has been received and not printed. A scanner commits a stream after 1 MiB at most.
  size_t length;
  char received[2 << 20];
};

static struct transfer transfers[2];
static CURLM *multi;
static struct curl_slist *headers;

static void check(ritenta_status status) {
  if (status == RITENTA_OK) return;
  fprintf(stderr, "ritenta: %s\n", ritenta_status_text(status));
  exit(2);
}

static uint64_t after(uint64_t delay) { return delay == RITENTA_NONE ? RITENTA_NONE : ritenta_now() + delay; }

// The transfer of this attempt, or a free one for attempt 0.
static struct transfer *transfer_of(uint32_t attempt) { return &transfers[transfers[0].attempt != attempt]; }

// Prints what has been received, and says whether there was anything.
static int pass_on(struct transfer *transfer) {
  const size_t ready = transfer->length;
  fwrite(transfer->received, 1, ready, stdout);
  fflush(stdout);
  transfer->length = 0;
  return ready > 0;
}

static int is_stream(CURL *curl) {
  char *type = NULL;
  long status = 0;
  uint32_t answer = 0;
  curl_easy_getinfo(curl, CURLINFO_CONTENT_TYPE, &type);
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  return status == 200 && type && ritenta_is_event_stream(type, strlen(type), &answer) == RITENTA_OK && answer;
}

static size_t receive(char *data, size_t size, size_t count, void *destination) {
  struct transfer *transfer = destination;
  const size_t length = size * count;
  if (length > sizeof transfer->received - transfer->length) return 0;
  memcpy(transfer->received + transfer->length, data, length);
  transfer->length += length;
  if (!is_stream(transfer->curl)) return length;
  check(ritenta_scanner_feed(&transfer->scanner, data, length, &transfer->scan));
  return transfer->scan.signal == RITENTA_SIGNAL_ERROR ? 0 : length;
}

static void start(const ritenta_action *action) {
  const char *base = getenv("GEMINI_BASE_URL");
  char url[1024];
  snprintf(url, sizeof url, "%s/v1beta/models/%s:streamGenerateContent?alt=sse",
           base ? base : "https://generativelanguage.googleapis.com", MODELS[action->target].name);
  fprintf(stderr, "attempt %u: %s\n", action->attempt, MODELS[action->target].name);

  struct transfer *transfer = transfer_of(0);
  memset(transfer, 0, offsetof(struct transfer, received));
  transfer->curl = curl_easy_init();
  transfer->attempt = action->attempt;
  transfer->times_out_at = after(action->timeout);
  check(ritenta_scanner_init(&transfer->scanner));
  check(ritenta_curl_prepare(transfer->curl, 1));  // Pass 0 for a request that must not be sent twice.
  curl_easy_setopt(transfer->curl, CURLOPT_URL, url);
  curl_easy_setopt(transfer->curl, CURLOPT_HTTPHEADER, headers);
  curl_easy_setopt(transfer->curl, CURLOPT_POSTFIELDS, PROMPT);
  curl_easy_setopt(transfer->curl, CURLOPT_WRITEFUNCTION, receive);
  curl_easy_setopt(transfer->curl, CURLOPT_WRITEDATA, transfer);
  curl_multi_add_handle(multi, transfer->curl);
}

static void close_transfer(struct transfer *transfer) {
  curl_multi_remove_handle(multi, transfer->curl);
  curl_easy_cleanup(transfer->curl);
  transfer->curl = NULL;
  transfer->attempt = 0;
}

// A stream is judged by its scanner, and any other reply by its status and its body.
static ritenta_event conclude(struct transfer *transfer, CURLcode code) {
  ritenta_event event;
  if (is_stream(transfer->curl)) {
    check(ritenta_scanner_finish(&transfer->scanner, &transfer->scan));
    check(ritenta_scanner_event(&transfer->scanner, transfer->attempt, ritenta_unix_now(), &event));
  } else {
    check(ritenta_curl_event(transfer->curl, transfer->attempt, code, transfer->received, transfer->length, &event));
  }
  if (transfer->is_delivered || event.event == RITENTA_EVENT_SUCCEEDED) pass_on(transfer);
  close_transfer(transfer);
  return event;
}

// Runs the transfers until something happens that the call must hear of.
static ritenta_event next_event(const ritenta_action *action) {
  const uint64_t timer = after(action->delay);
  for (;;) {
    int count;
    curl_multi_perform(multi, &count);
    const uint64_t now = ritenta_now();
    uint64_t soonest = timer;
    for (struct transfer *each = transfers; each < transfers + 2; each++) {
      const uint32_t attempt = each->attempt;
      if (!attempt) continue;
      if (each->scan.committed && !each->is_delivered)
        return (ritenta_event){.event = RITENTA_EVENT_CONTENT, .attempt = attempt};
      if (each->is_delivered && pass_on(each)) each->times_out_at = after(action->timeout);
      if (now >= each->times_out_at) {
        close_transfer(each);
        return (ritenta_event){.event = RITENTA_EVENT_TIMED_OUT, .attempt = attempt};
      }
      if (each->times_out_at < soonest) soonest = each->times_out_at;
    }
    const CURLMsg *done = curl_multi_info_read(multi, &count);
    if (done) return conclude(&transfers[transfers[0].curl != done->easy_handle], done->data.result);
    if (now >= timer) return (ritenta_event){.event = RITENTA_EVENT_SLEPT};
    curl_multi_poll(multi, NULL, 0, soonest - now < 1000000 ? (int)((soonest - now) / 1000 + 1) : 1000, NULL);
  }
}

static ritenta_report drive(const ritenta_context *context) {
  ritenta_call call;
  ritenta_action action;
  ritenta_report report;
  uint64_t seed;
  check(ritenta_random_seed(&seed));
  check(ritenta_call_init(&call, seed, ritenta_now()));
  for (;;) {
    check(ritenta_call_poll(&call, context, &action));
    if (action.action == RITENTA_ACTION_DONE || action.action == RITENTA_ACTION_STOP) break;
    if (action.action == RITENTA_ACTION_ATTEMPT) start(&action);
    if (action.action == RITENTA_ACTION_ABORT) close_transfer(transfer_of(action.attempt));
    if (action.action == RITENTA_ACTION_DELIVER) transfer_of(action.attempt)->is_delivered = 1;
    if (action.action == RITENTA_ACTION_WAIT || action.action == RITENTA_ACTION_AWAIT ||
        action.action == RITENTA_ACTION_DELIVER) {
      const ritenta_event event = next_event(&action);
      check(ritenta_call_handle(&call, context, &event, ritenta_now()));
    }
  }
  check(ritenta_call_report(&call, &report));
  return report;
}

int main(void) {
  const char *key = getenv("GEMINI_API_KEY");
  if (!key || strpbrk(key, "\r\n")) {
    fprintf(stderr, "Set GEMINI_API_KEY to a key, on one line.\n");
    return 2;
  }
  char authorization[1024];
  snprintf(authorization, sizeof authorization, "x-goog-api-key: %s", key);
  headers = curl_slist_append(curl_slist_append(NULL, "Content-Type: application/json"), authorization);
  multi = curl_multi_init();

  // A program that makes many calls keeps these three, so that the bench and the hedger remember.
  ritenta_policy policy;
  ritenta_bench bench;
  ritenta_hedger hedger;
  check(ritenta_policy_from_json(&policy, TEXT(POLICY), NULL));
  check(ritenta_bench_init(&bench, MODELS, 2, NULL));
  check(ritenta_hedger_init(&hedger));
  check(ritenta_hedger_set_text(&hedger, RITENTA_SETTING_AFTER, TEXT("5s"), NULL));

  const ritenta_report report = drive(
      &(ritenta_context){.policy = &policy, .hedger = &hedger, .targets = MODELS, .target_count = 2, .bench = &bench});
  if (report.reason) fprintf(stderr, "gave up: %s\n", ritenta_reason_name(report.reason));
  curl_multi_cleanup(multi);
  curl_slist_free_all(headers);
  return report.reason != 0;
}
