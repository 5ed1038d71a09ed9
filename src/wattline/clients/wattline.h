/* Region marks for wattline, for C, C++ and Fortran. Header-only; `wattline include` prints its
 * folder. Marks do nothing unless wattline is recording.
 *
 *     wattline_begin("solve"); ... wattline_end("solve");
 *     { WATTLINE_SCOPE("solve"); ... }        until the end of the block
 *
 * For Fortran, compile this file once, as C, with -DWATTLINE_EXPORT, and use wattline.f90. */
#ifndef WATTLINE_H
#define WATTLINE_H

#ifdef WATTLINE_EXPORT
#define WATTLINE_API
#else
#define WATTLINE_API static __inline__
#endif

#if defined(__linux__) && defined(__LP64__) && !defined(WATTLINE_DISABLE)

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Under private names, since -std=c99 hides these and the including file chooses its flags. */
extern int wattline__clock(int, long *) __asm__("clock_gettime");
extern long wattline__syscall(long, ...) __asm__("syscall");
extern int wattline__reserve(int, long, long) __asm__("posix_fallocate");
extern int wattline__at_thread_exit(void (*)(void *), void *, void *)
    __asm__("__cxa_thread_atexit_impl") __attribute__((weak));
extern void *__dso_handle __attribute__((visibility("hidden")));

enum { WATTLINE__BEGIN = 3, WATTLINE__FAMILY = 4, WATTLINE__END = 8, WATTLINE__SLOTS = 1024 };
struct wattline__record { int64_t time; int32_t thread; uint32_t code; };
struct wattline__writer {
    struct wattline__record *first, *next, *beyond;
    int64_t born;
    int32_t thread;
    uint32_t files, names;
    struct { uint64_t hash; uint32_t number; } known[WATTLINE__SLOTS];
};

/* Weak, so that every file that includes this header shares them. */
extern int wattline__off;
extern pthread_key_t wattline__key;
extern pthread_once_t wattline__once;
extern char wattline__folder[3072];
extern __thread struct wattline__writer *wattline__mine;
__attribute__((weak)) int wattline__off;
__attribute__((weak)) pthread_key_t wattline__key;
__attribute__((weak)) pthread_once_t wattline__once = PTHREAD_ONCE_INIT;
__attribute__((weak)) char wattline__folder[3072];
__attribute__((weak)) __thread struct wattline__writer *wattline__mine;

static __inline__ int64_t wattline__now(void) {
    long time[2];
    wattline__clock(1 /* CLOCK_MONOTONIC */, time);
    return time[0] * 1000000000L + time[1];
}

static __inline__ void wattline__release(void *unused) {
    struct wattline__writer *writer = wattline__mine;
    (void)unused;
    if (writer && writer->first)
        munmap(writer->first, (size_t)((char *)writer->beyond - (char *)writer->first));
    free(writer);
    wattline__mine = NULL;
}

static __inline__ void wattline__after_fork(void) { wattline__release(NULL); }

static __inline__ void wattline__start(void) {
    const char *folder = getenv("WATTLINE_MARKS");
    if (!folder || !*folder || strlen(folder) >= sizeof wattline__folder ||
        pthread_key_create(&wattline__key, wattline__release)) {
        __atomic_store_n(&wattline__off, 1, __ATOMIC_RELAXED);
        return;
    }
    strcpy(wattline__folder, folder);
    pthread_atfork(NULL, NULL, wattline__after_fork);
}

/* Opens FOLDER/WRITER+suffix, or FOLDER/suffix without a writer. */
static __inline__ int wattline__open(struct wattline__writer *writer, const char *suffix, int how) {
    char path[4096];
    if (writer)
        snprintf(path, sizeof path, "%s/%ld-%d%s", wattline__folder, (long)writer->born,
                 (int)writer->thread, suffix);
    else
        snprintf(path, sizeof path, "%s/%s", wattline__folder, suffix);
    return open(path, how | O_CREAT | 02000000 /* O_CLOEXEC */, 0600);
}

static __inline__ void wattline__append(struct wattline__writer *writer, const char *suffix,
                                        const void *data, size_t size) {
    int fd = wattline__open(writer, suffix, O_WRONLY | O_APPEND);
    if (fd < 0) return;
    ssize_t written = write(fd, data, size);
    (void)written;
    close(fd);
}

static __inline__ int wattline__next_file(struct wattline__writer *writer) {
    size_t size = (size_t)4096 << (writer->files < 4 ? 3 * writer->files : 9);
    char suffix[32];
    void *memory = MAP_FAILED;
    snprintf(suffix, sizeof suffix, ".%u.marks", writer->files++);
    int fd = wattline__open(writer, suffix, O_RDWR | O_EXCL);
    /* Reserved now, since a mapped page that finds the disk full would kill the program. */
    if (fd >= 0 && !wattline__reserve(fd, 0, (long)size))
        memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (fd >= 0) close(fd);
    if (memory == MAP_FAILED) {
        wattline__append(NULL, "lost", "", 0);
        __atomic_store_n(&wattline__off, 1, __ATOMIC_RELAXED);
        return 0;
    }
    wattline__syscall(SYS_madvise, memory, size, 23L /* MADV_POPULATE_WRITE: one fault for all */);
    if (writer->first)
        munmap(writer->first, (size_t)((char *)writer->beyond - (char *)writer->first));
    writer->first = writer->next = (struct wattline__record *)memory;
    writer->beyond = writer->first + size / sizeof *writer->first;
    return 1;
}

/* Makes sure that this thread has a writer, with room for a mark and a number for the name. */
__attribute__((noinline, unused)) static struct wattline__writer *wattline__prepare(
    const char *name, size_t length, uint64_t hash, size_t slot) {
    int saved_errno = errno;
    struct wattline__writer *writer = wattline__mine;
    pthread_once(&wattline__once, wattline__start);
    if (!writer && !__atomic_load_n(&wattline__off, __ATOMIC_RELAXED) &&
        (writer = wattline__mine = (struct wattline__writer *)calloc(1, sizeof *writer))) {
        writer->born = wattline__now();
        writer->thread = (int32_t)wattline__syscall(SYS_gettid);
        /* glibc's own hook keeps this code loaded until it has run, even after a dlclose. */
        if (wattline__at_thread_exit) wattline__at_thread_exit(wattline__release, NULL, &__dso_handle);
        else pthread_setspecific(wattline__key, writer);
    }
    if (writer && writer->next == writer->beyond && !wattline__next_file(writer)) writer = NULL;
    if (writer && writer->known[slot].hash != hash) {
        char entry[1040];
        int size = snprintf(entry, sizeof entry, "%u %.*s", ++writer->names,
                            (int)(length < 1024 ? length : 1024), name);
        wattline__append(writer, ".names", entry, (size_t)size + 1);
        writer->known[slot].hash = hash;
        writer->known[slot].number = writer->names;
    }
    errno = saved_errno;
    return writer;
}

/* Inlined, so that the hash of a literal name is worked out by the compiler. */
__attribute__((always_inline)) static __inline__ void wattline__mark(const char *name, uint32_t flags) {
    if (__atomic_load_n(&wattline__off, __ATOMIC_RELAXED) || !name) return;
    struct wattline__writer *writer = wattline__mine;
    size_t length = strlen(name), at = 0;
    uint64_t hash = length, word;
    for (; at < length; at += 8) {
        word = 0;
        if (length - at >= 8) memcpy(&word, name + at, 8);
        else for (size_t rest = at; rest < length; rest++) word = word << 8 | (uint8_t)name[rest];
        hash = (hash ^ word) * 0x9e3779b97f4a7c15u;
        hash ^= hash >> 32;
    }
    hash |= (uint64_t)1 << 63;
    size_t slot = hash % WATTLINE__SLOTS;
    for (int probe = 0; writer && probe < 8 && writer->known[slot].hash != hash &&
                        writer->known[slot].hash; probe++)
        slot = (slot + 1) % WATTLINE__SLOTS;
    if (!writer || writer->next == writer->beyond || writer->known[slot].hash != hash)
        if (!(writer = wattline__prepare(name, length, hash, slot))) return;
    struct wattline__record *record = writer->next++;
    record->thread = writer->thread;
    record->code = writer->known[slot].number << 4 | flags;
    __atomic_store_n(&record->time, wattline__now(), __ATOMIC_RELEASE);
}

static __inline__ void wattline__set_paused(uint32_t flags) {
    int saved_errno = errno;
    struct wattline__record record = {wattline__now(), 0, flags};
    pthread_once(&wattline__once, wattline__start);
    if (*wattline__folder) wattline__append(NULL, "pauses", &record, sizeof record);
    errno = saved_errno;
}

#else

#ifdef __cplusplus
extern "C" {
#endif
#define wattline__mark(name, flags) ((void)(name))
#define wattline__set_paused(flags) ((void)0)

#endif

WATTLINE_API void wattline_begin(const char *name) { wattline__mark(name, WATTLINE__BEGIN); }
WATTLINE_API void wattline_end(const char *name) {
    wattline__mark(name, WATTLINE__BEGIN | WATTLINE__END);
}

/* Charged for every thread and child of the process, as around an OpenMP loop. */
WATTLINE_API void wattline_begin_process(const char *name) {
    wattline__mark(name, WATTLINE__BEGIN | WATTLINE__FAMILY);
}
WATTLINE_API void wattline_end_process(const char *name) {
    wattline__mark(name, WATTLINE__BEGIN | WATTLINE__FAMILY | WATTLINE__END);
}

/* The time between these two is left out of the whole recording. */
WATTLINE_API void wattline_pause(void) { wattline__set_paused(WATTLINE__BEGIN); }
WATTLINE_API void wattline_resume(void) { wattline__set_paused(WATTLINE__BEGIN | WATTLINE__END); }

static __inline__ const char *wattline__enter(const char *name) { return wattline_begin(name), name; }
static __inline__ void wattline__leave(const char **name) { wattline_end(*name); }
#define WATTLINE__JOIN(a, b) a##b
#define WATTLINE__NAME(line) WATTLINE__JOIN(wattline__scope, line)
#define WATTLINE_SCOPE(name) \
    __attribute__((cleanup(wattline__leave), unused)) const char *WATTLINE__NAME(__LINE__) = wattline__enter(name)

#ifdef __cplusplus
}
#endif
#endif
