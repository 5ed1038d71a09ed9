/* Two processes that do nothing but wake each other. usage: pingpong SECONDS */
#define _GNU_SOURCE
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include "simulated.h"

int main(int argc, char **argv) {
    int there[2], back[2];
    char byte = 0;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    if (sched_setaffinity(0, sizeof one, &one) || pipe(there) || pipe(back)) return 1;
    if (!fork()) {
        close(there[1]);
        while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1) {}
        return 0;
    }
    while (nanoseconds(CLOCK_PROCESS_CPUTIME_ID) < atof(argv[1]) / 2 * 1e9)
        for (int i = 0; i < 1000; i++)
            if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1) return 1;
    close(there[1]);
    return wait(0) < 0;
}
