// The static library links beside another Rust library, and leaves the system's libm in its place.
#include <errno.h>
#include <math.h>
#include <ritenta.h>

size_t neighbour_digits(uint32_t number);

int main(void) {
  ritenta_policy policy;
  volatile double negative = -1;
  if (ritenta_policy_from_json(&policy, "{}", 2, NULL) || neighbour_digits(123) != 3) return 1;
  errno = 0;
  return !isnan(sqrt(negative)) || errno != EDOM;
}
