// A user's C program: two refusals, then success.
#include <ritenta.h>
#include <stdio.h>
#include <string.h>

int main(void) {
  const char *json = "{\"delays\": [\"1ms\", \"2ms\"]}";
  ritenta_policy policy;
  ritenta_run run;
  ritenta_step step;
  uint32_t calls = 0;
  if (ritenta_policy_from_json(&policy, json, strlen(json), NULL) || ritenta_run_init(&run, 7)) return 1;
  while (!ritenta_run_next(&run, &policy, ritenta_now(), &step) && step.action != RITENTA_ACTION_DONE) {
    if (step.action == RITENTA_ACTION_WAIT) {
      ritenta_sleep(step.delay);
      continue;
    }
    const ritenta_outcome outcome = {++calls < 3 ? RITENTA_KIND_REFUSED : RITENTA_OUTCOME_SUCCESS, RITENTA_NONE, NULL,
                                     0};
    if (ritenta_run_record(&run, &policy, &outcome, ritenta_now(), &step)) return 1;
  }
  printf("%s: %u calls\n", ritenta_version(), calls);
  return 0;
}
