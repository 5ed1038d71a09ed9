/* A simulated RAPL counter: idle power plus the ledger, updated every millisecond.
 * usage: sensor ENERGY_FILE IDLE_W RANGE_UJ START_UJ LAG_MS */
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "simulated.h"

int main(int argc, char **argv) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    volatile int64_t *ledger = open_ledger();
    int fd = open(argv[1], O_WRONLY), lag = atoi(argv[5]);
    double idle_w = atof(argv[2]);
    int64_t range = atoll(argv[3]), start = atoll(argv[4]), history[256] = {0};
    int64_t began = nanoseconds(CLOCK_MONOTONIC), previous = 0;
    for (;;) {
        int64_t elapsed = nanoseconds(CLOCK_MONOTONIC) - began, tick = elapsed / 1000000, used = 0;
        for (int account = 0; account < ACCOUNTS; account++) used += ledger[account];
        for (; previous <= tick; previous++) history[previous % 256] = used;
        if (lag) used = history[(tick + 256 - lag) % 256];
        long long microjoules = (start + (int64_t)(idle_w * elapsed + used) / 1000) % (range + 1);
        char text[32];
        if (pwrite(fd, text, sprintf(text, "%20lld\n", microjoules), 0) < 0) return 1;
        int64_t next = began + (tick + 1) * 1000000;
        struct timespec until = {next / 1000000000, next % 1000000000};
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, 0);
    }
}
