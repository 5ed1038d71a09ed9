/* Spends equal CPU time in five ways that a profiler can get wrong. usage: native SECONDS_EACH */
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "simulated.h"

static double seconds;
static volatile long sink;
#define FOR_A_WHILE \
    for (int64_t end = nanoseconds(CLOCK_THREAD_CPUTIME_ID) + seconds * 1e9; nanoseconds(CLOCK_THREAD_CPUTIME_ID) < end;)

static inline __attribute__((always_inline)) void inlined(void) {
    for (int i = 0; i < 300000; i++) sink += i; /* hot line */
}

__attribute__((noinline)) static void holds_inlined(void) { FOR_A_WHILE inlined(); }

__attribute__((noinline)) static void leaf(void) {
    for (int i = 0; i < 300000; i++) sink ^= i;
}

__attribute__((noinline)) static void big_frame(void) {
    volatile char larger_than_a_sample[100000];
    FOR_A_WHILE leaf();
    larger_than_a_sample[0] = 1;
}

__attribute__((noinline)) static void recursive(int depth) {
    if (depth) recursive(depth - 1);
    else FOR_A_WHILE leaf();
    sink++;
}

static int compare(const void *a, const void *b) { return *(int *)a - *(int *)b; }

__attribute__((noinline)) static void through_libc(void) {
    static int numbers[20000];
    FOR_A_WHILE {
        for (int i = 0; i < 20000; i++) numbers[i] = i * 7919 % 10007;
        qsort(numbers, 20000, sizeof *numbers, compare);
    }
}

__attribute__((noinline)) static void in_kernel(void) {
    static char buffer[1 << 20];
    int fd = open("/dev/urandom", O_RDONLY);
    FOR_A_WHILE sink += read(fd, buffer, sizeof buffer);
}

static void *sleeper(void *unused) { return pause(), unused; }

int main(int argc, char **argv) {
    pthread_t thread;
    seconds = atof(argv[1]);
    for (int i = 0; i < 10; i++) pthread_create(&thread, 0, sleeper, 0);
    holds_inlined(), big_frame(), recursive(40), through_libc(), in_kernel();
    return 0;
}
