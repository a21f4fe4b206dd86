// What a Cortex-M reads at address 0: where its stack starts, and where its code does.
#include <stdint.h>
#include <stdlib.h>

void _start(void);

static void on_fault(void) { _Exit(3); }

__attribute__((section(".reset"))) const struct {
  uintptr_t stack;
  void (*handlers[3])(void);
} reset_table = {0x20400000, {_start, on_fault, on_fault}};
