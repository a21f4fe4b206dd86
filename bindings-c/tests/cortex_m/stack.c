// Measures how much stack each job takes, by filling the stack with a pattern and seeing how much of it is left.
#include <ritenta.h>

#include "../check.h"

enum { PAINTED_WORDS = 16 * 1024 };
static const uint32_t PAINT = 0xa5c3e187;

static ritenta_builder builder;
static ritenta_policy policy;
static ritenta_run run;
static ritenta_call call;
static ritenta_error error;
static ritenta_pacer pacer;
static ritenta_context context = {.policy = &policy};
static const ritenta_outcome throttled = {RITENTA_KIND_THROTTLED, SECOND, NULL, 0};

static __attribute__((noinline)) void measure(const char *name, void (*job)(void)) {
  volatile uint32_t *top;
  __asm__ volatile("mov %0, sp" : "=r"(top));
  volatile uint32_t *deepest = top - PAINTED_WORDS;
  for (volatile uint32_t *word = deepest; word < top; word++) *word = PAINT;
  job();
  while (*deepest == PAINT) deepest++;
  printf("%s: %u\n", name, (unsigned)((size_t)(top - deepest) * sizeof *top));
}

// It uses every way of setting an option, and has one refused.
static void build_a_policy(void) {
  static const uint64_t delays[] = {SECOND, 5 * SECOND};
  OK(ritenta_builder_init(&builder));
  OK(ritenta_builder_set(&builder, RITENTA_OPTION_MAX_ATTEMPTS, 9, &error));
  OK(ritenta_builder_set_text(&builder, RITENTA_OPTION_DEADLINE, TEXT("2m30s"), &error));
  OK(ritenta_builder_class_set_text(&builder, TEXT("throttled"), RITENTA_OPTION_JITTER, TEXT("+500ms"), &error));
  OK(ritenta_builder_class_set_list(&builder, TEXT("busy"), RITENTA_OPTION_DELAYS, delays, 2, &error));
  CHECK(ritenta_builder_class_set(&builder, TEXT("busy"), RITENTA_OPTION_MAX_ATTEMPTS, 0, &error) != RITENTA_OK);
  OK(ritenta_builder_build(&builder, &policy, &error));
}

static void drive_a_run(void) {
  static ritenta_step step;
  OK(ritenta_run_init(&run, 7));
  OK(ritenta_run_next(&run, &policy, 0, &step));
  OK(ritenta_run_record(&run, &policy, &throttled, 0, &step));
  CHECK(step.action == RITENTA_ACTION_WAIT);
}

static void drive_a_call(void) {
  static ritenta_event event = {.event = RITENTA_EVENT_FAILED, .attempt = 1};
  static ritenta_action action;
  event.failure = throttled;
  OK(ritenta_call_init(&call, 7, 0));
  OK(ritenta_call_poll(&call, &context, &action));
  OK(ritenta_call_handle(&call, &context, &event, 0));
  OK(ritenta_call_poll(&call, &context, &action));
  CHECK(action.moment == RITENTA_MOMENT_RETRY);
}

static void cover_an_outage(void) {
  OK(ritenta_builder_init(&builder));
  OK(ritenta_builder_covering(&builder, 60 * SECOND, &policy, &error));
}

int main(void) {
  TEST(measure("build a policy", build_a_policy));
  TEST(measure("drive a run", drive_a_run));
  TEST(measure("drive a call", drive_a_call));
  TEST(OK(ritenta_pacer_init(&pacer)));
  context.pacer = &pacer;
  TEST(measure("drive a call with a pacer", drive_a_call));
  TEST(measure("cover an outage", cover_an_outage));
  return finish();
}
