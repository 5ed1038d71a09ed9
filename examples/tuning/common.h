/* What the examples share: arguments, memory, numbers and a parallel loop. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_THREADS = 256 };

static inline void fail(const char *message) {
    fprintf(stderr, "%s\n", message);
    exit(2);
}

static inline int argument(int argc, char **argv, int index, int otherwise) {
    int value = index < argc ? atoi(argv[index]) : otherwise;
    if (value < 1) fail("arguments are whole numbers from 1");
    return value;
}

static inline void *allocate(size_t count, size_t size) {
    void *memory = calloc(count, size);
    if (!memory) fail("out of memory");
    return memory;
}

static inline uint32_t scramble(uint32_t x) {
    x = (x ^ x >> 16) * 0x45d9f3bu;
    x = (x ^ x >> 16) * 0x45d9f3bu;
    return x ^ x >> 16;
}

typedef struct {
    int thread;
    size_t first, end;
} Share;

/* Calls work(Share *) on each thread, with its share of the numbers below count. */
static inline void in_parallel(int threads, size_t count, void *(*work)(void *)) {
    pthread_t handles[MOST_THREADS];
    Share shares[MOST_THREADS];
    if (threads > MOST_THREADS) fail("too many threads");
    for (int t = 0; t < threads; t++) {
        shares[t] = (Share){t, count * t / threads, count * (t + 1) / threads};
        if (t && pthread_create(&handles[t], NULL, work, &shares[t])) fail("cannot start a thread");
    }
    work(&shares[0]);
    for (int t = 1; t < threads; t++) pthread_join(handles[t], NULL);
}
