/* Runs three functions of known watts in random order, on the simulated machine.
 * usage: bursts SECONDS BURST_MS THREADS FIRST_ACCOUNT W_LOW W_MIDDLE W_HIGH */
#include <pthread.h>

#include "simulated.h"

static volatile int64_t *ledger;
static double seconds, burst_ms, watts[3];

#define BURST(name, account)                                                        \
    __attribute__((noinline)) static void name(void) {                              \
        int64_t began = nanoseconds(CLOCK_THREAD_CPUTIME_ID), last = began;         \
        while (last - began < burst_ms * 1e6) {                                     \
            for (volatile int spin = 0; spin < 100000; spin++) {}                   \
            int64_t now = nanoseconds(CLOCK_THREAD_CPUTIME_ID);                     \
            __sync_fetch_and_add(&ledger[account], (int64_t)(watts[account] * (now - last))); \
            last = now;                                                             \
        }                                                                           \
    }
BURST(low, 0)
BURST(middle, 1)
BURST(high, 2)

static void *work(void *seed) {
    unsigned state = (uintptr_t)seed;
    int64_t end = nanoseconds(CLOCK_MONOTONIC) + seconds * 1e9;
    void (*bursts[])(void) = {low, middle, high};
    while (nanoseconds(CLOCK_MONOTONIC) < end) bursts[rand_r(&state) % 3]();
    return 0;
}

int main(int argc, char **argv) {
    seconds = atof(argv[1]), burst_ms = atof(argv[2]);
    int threads = atoi(argv[3]);
    ledger = open_ledger() + atoi(argv[4]);
    for (int i = 0; i < 3; i++) watts[i] = atof(argv[5 + i]);
    pthread_t ids[threads];
    for (long i = 1; i < threads; i++) pthread_create(&ids[i], 0, work, (void *)(i + 1));
    work((void *)1);
    for (int i = 1; i < threads; i++) pthread_join(ids[i], 0);
    return 0;
}
