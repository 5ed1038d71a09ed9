/* Nothing but calls. Prints the seconds that they took. */
#include <stdio.h>

#include "simulated.h"

__attribute__((noinline, optimize("O1"))) static long fibonacci(int n) {
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

int main(int argc, char **argv) {
    int64_t began = nanoseconds(CLOCK_MONOTONIC);
    volatile long result = fibonacci(atoi(argv[1]));
    printf("%f\n", (nanoseconds(CLOCK_MONOTONIC) - began) / 1e9);
    return result < 0;
}
