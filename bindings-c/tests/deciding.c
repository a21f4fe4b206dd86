// The least program that builds a policy and drives a run. Its size is the size of deciding.
#include <ritenta.h>

int main(int count, char **arguments) {
  ritenta_builder builder;
  ritenta_policy policy;
  ritenta_run run;
  ritenta_step step;
  const ritenta_outcome outcome = {(uint32_t)count, RITENTA_NONE, arguments[0], 0};
  return ritenta_builder_init(&builder) || ritenta_builder_set(&builder, (uint32_t)count, 3, NULL) ||
         ritenta_builder_build(&builder, &policy, NULL) || ritenta_run_init(&run, 7) ||
         ritenta_run_next(&run, &policy, 0, &step) || ritenta_run_record(&run, &policy, &outcome, 0, &step) ||
         step.action != RITENTA_ACTION_WAIT || sizeof run > 320;
}
