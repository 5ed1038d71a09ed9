/* usage: regions CALLS [crash] */
#include <signal.h>
#include <sys/wait.h>
#include <wattline.h>

static void spin(double seconds) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    double end = (double)now.tv_sec + (double)now.tv_nsec / 1e9 + seconds;
    do clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    while ((double)now.tv_sec + (double)now.tv_nsec / 1e9 < end);
}

static void *worker(void *unused) {
    WATTLINE_SCOPE("worker");
    spin(0.1);
    return unused;
}

int main(int argc, char **argv) {
    pthread_t thread;
    struct timespec began, ended;
    long calls = atol(argv[1]);
    wattline_begin_process("everything");
    wattline_begin("waits");
    pthread_create(&thread, NULL, worker, NULL);
    pthread_join(thread, NULL);
    wattline_end("waits");
    if (!fork()) {
        worker(NULL);
        _exit(0);
    }
    wait(NULL);
    wattline_end_process("everything");
    clock_gettime(CLOCK_MONOTONIC, &began);
    for (long i = 0; i < calls; i++) {
        wattline_begin("tiny");
        wattline_end("tiny");
    }
    clock_gettime(CLOCK_MONOTONIC, &ended);
    printf("%.12f\n", (double)(ended.tv_sec - began.tv_sec) + (double)(ended.tv_nsec - began.tv_nsec) / 1e9);
    if (argc > 2) {
        wattline_begin("fatal");
        spin(0.05);
        raise(SIGKILL);
    }
    return 0;
}
