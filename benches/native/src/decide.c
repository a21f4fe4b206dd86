#include <ritenta.h>
#include <stdlib.h>

// The sum of the waits of this many runs under the default policy, each of which fails until it stops.
uint64_t decide_in_c(uint64_t runs) {
  const ritenta_outcome refused = {RITENTA_KIND_REFUSED, RITENTA_NONE, NULL, 0};
  ritenta_builder builder;
  ritenta_policy policy;
  if (ritenta_builder_init(&builder) || ritenta_builder_build(&builder, &policy, NULL)) abort();
  uint64_t total = 0;
  for (uint64_t seed = 0; seed < runs; seed++) {
    ritenta_run run;
    ritenta_step step;
    if (ritenta_run_init(&run, seed)) abort();
    for (;;) {
      if (ritenta_run_next(&run, &policy, total, &step)) abort();
      if (ritenta_run_record(&run, &policy, &refused, total, &step)) abort();
      if (step.action != RITENTA_ACTION_WAIT) break;
      total += step.delay;
    }
  }
  return total;
}
