// resume POLICY SAVED: goes on from a saved run, refuses each attempt, and prints each further wait.
#include <inttypes.h>
#include <ritenta.h>
#include <stdio.h>
#include <string.h>

int main(int count, char **arguments) {
  const ritenta_outcome refused = {RITENTA_KIND_REFUSED, RITENTA_NONE, NULL, 0};
  ritenta_policy policy;
  ritenta_run run;
  ritenta_step step;
  ritenta_error error = {"usage: resume POLICY SAVED"};
  char key[RITENTA_KEY_CAPACITY];
  size_t length;
  if (count != 3 || ritenta_policy_from_json(&policy, arguments[1], strlen(arguments[1]), &error) ||
      ritenta_run_resume(&run, &policy, arguments[2], strlen(arguments[2]), 0, ritenta_unix_now(), key, sizeof key,
                         &length, &error)) {
    fprintf(stderr, "%s\n", error.message);
    return 1;
  }
  while (!ritenta_run_next(&run, &policy, 0, &step) && step.action != RITENTA_ACTION_STOP) {
    if (step.action == RITENTA_ACTION_WAIT) {
      ritenta_run_slept(&run, 0);
    } else if (ritenta_run_record(&run, &policy, &refused, 0, &step)) {
      return 1;
    } else if (step.action == RITENTA_ACTION_WAIT) {
      printf("%" PRIu64 "\n", step.delay);
    }
  }
  return 0;
}
