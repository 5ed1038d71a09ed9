/* Preloaded into a recorder: a RAPL counter of exactly 10 W, and clocks, that a test can upset.
 * $MISHAPS names a file of `struct mishaps`. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static volatile struct mishaps {
    int64_t counter_inode, range_uj, added_uj;
    int64_t hanging_inode; /* reads of this file block */
    int64_t stepped_ns, asleep_ns;
    int64_t haste, skipped_ns; /* a wait ends at once, and the clocks skip `haste` times as far */
} *mishaps;
static int (*real_clock)(clockid_t, struct timespec *);

__attribute__((constructor)) static void begin(void) {
    int fd = open(getenv("MISHAPS"), O_RDWR);
    mishaps = mmap(NULL, sizeof *mishaps, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    real_clock = dlsym(RTLD_NEXT, "clock_gettime");
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    if (!real_clock) begin();
    if (real_clock(clock, time)) return -1;
    if (clock != CLOCK_MONOTONIC && clock != CLOCK_BOOTTIME && clock != CLOCK_REALTIME) return 0;
    int64_t now = time->tv_sec * 1000000000 + time->tv_nsec + mishaps->skipped_ns;
    if (clock != CLOCK_MONOTONIC) now += mishaps->asleep_ns;
    if (clock == CLOCK_REALTIME) now += mishaps->stepped_ns;
    *time = (struct timespec){now / 1000000000, now % 1000000000};
    return 0;
}

static int is_counter(int fd) {
    struct stat file;
    if (fstat(fd, &file)) return 0;
    while ((int64_t)file.st_ino == mishaps->hanging_inode) usleep(10000);
    return (int64_t)file.st_ino == mishaps->counter_inode && file.st_nlink;
}

ssize_t read(int fd, void *into, size_t size) {
    if (mishaps && mishaps->hanging_inode) is_counter(fd);
    return syscall(SYS_read, fd, into, size);
}

ssize_t pread64(int fd, void *into, size_t size, off64_t offset) {
    if (size != 32 || !is_counter(fd)) return syscall(SYS_pread64, fd, into, size, offset);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    int64_t microjoules = now.tv_sec * 10000000 + now.tv_nsec / 100 + mishaps->added_uj;
    return sprintf(into, "%lld\n", (long long)(microjoules % (mishaps->range_uj + 1)));
}

int epoll_wait(int fd, struct epoll_event *events, int count, int milliseconds) {
    if (mishaps->haste && milliseconds > 0) {
        mishaps->skipped_ns += mishaps->haste * milliseconds * 1000000;
        milliseconds = 0;
    }
    return epoll_pwait(fd, events, count, milliseconds, NULL);
}
