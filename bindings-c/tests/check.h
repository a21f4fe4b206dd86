// The checks of the C and C++ tests. Each TEST is counted, and goes on after a failed CHECK.
#include <stdio.h>
#include <string.h>

static int tests_passed, tests_failed, checks_failed;

#define CHECK(condition) \
  ((condition) ? (void)0 : (void)(checks_failed++, fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition)))
#define OK(call) CHECK((call) == RITENTA_OK)
#define TEST(call) (checks_failed = 0, (call), count_test(#call))
#define TEXT(text) (text), strlen(text)
#define SECOND UINT64_C(1000000)

static inline void count_test(const char *name) {
  if (checks_failed) fprintf(stderr, "FAILED: %s\n", name);
  *(checks_failed ? &tests_failed : &tests_passed) += 1;
}

static inline int finish(void) {
  printf("%d passed, %d failed\n", tests_passed, tests_failed);
  return tests_failed > 0 || tests_passed == 0;
}
