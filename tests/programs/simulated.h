/* The simulated machine's ledger: programs add the energy that they are defined to use. */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#define ACCOUNTS 64

static inline int64_t nanoseconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* Nanojoules by account. */
static inline volatile int64_t *open_ledger(void) {
    int fd = open(getenv("SIMULATED_LEDGER"), O_RDWR);
    return mmap(0, ACCOUNTS * 8, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
}
