"""What `wattline serve` costs at 1 Hz beside 1,000 processes, on a simulated sensor.

usage: live.py [SECONDS]    for each of the cases; 30 by default
"""

import json
import subprocess
import sys
import time
import urllib.request

from harness import WATTLINE, cpu_s, isolated_machine, memory_mb

PROCESSES = 1000
SETTLE_S = 5
# usage: crowd COUNT WAKING NEW_EACH_SECOND. It ends, with its children, when its input closes.
CROWD = r"""
#include <poll.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
int main(int argc, char **argv) {
    struct pollfd input = {0, POLLIN};
    for (int n = 0; n < atoi(argv[1]); n++)
        if (!fork()) {
            while (!poll(&input, 1, n < atoi(argv[2]) ? 900 : -1)) {}
            return 0;
        }
    while (!poll(&input, 1, 1000)) {
        for (int n = 0; n < atoi(argv[3]); n++)
            if (!fork()) return poll(&input, 1, 1500);
        while (waitpid(-1, 0, WNOHANG) > 0) {}
    }
    while (wait(0) > 0) {}
}
"""
CASES = {  # waking, new each second, seconds between scrapes
    "50 run each second, scraped every 15 s": (50, 0, 15),
    "all run each second, scraped every 15 s": (PROCESSES, 0, 15),
    "all run and 20 start each second, scraped every second": (PROCESSES, 20, 1),
}


def watch(seconds, scrape_s):
    command = [WATTLINE, "serve", "--port", "0", "--json"]
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            url = json.loads(server.stdout.readline())["url"]
            request = urllib.request.Request(url, headers={"Accept-Encoding": "gzip"})
            for _ in range(SETTLE_S):
                fetch(request).read()
                time.sleep(1)
            began, used_s, first_mb = time.monotonic(), cpu_s(server.pid), memory_mb(server.pid)
            for second in range(seconds):
                if second % scrape_s == 0:
                    fetch(request).read()
                time.sleep(1)
            share = (cpu_s(server.pid) - used_s) / (time.monotonic() - began)
            series = sum(line.startswith(b"wattline") for line in fetch(url))
            memory = f"{first_mb:.1f} to {memory_mb(server.pid):.1f} MB"
            return f"{share:6.2%} of a core, {memory}, {series} series"
        finally:
            server.terminate()


def main():
    seconds = int(sys.argv[1]) if sys.argv[1:] else 30
    with isolated_machine():
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        subprocess.run(["cc", "-O2", "-xc", "-", "-o", "crowd"], input=CROWD, text=True, check=True)
        print(f"serve beside {PROCESSES} more processes:")
        for name, (waking, new, scrape_s) in CASES.items():
            crowd = ["./crowd", *map(str, (PROCESSES, waking, new))]
            with subprocess.Popen(crowd, stdin=subprocess.PIPE):
                print(f"  {watch(seconds, scrape_s)}  {name}", flush=True)


if __name__ == "__main__":
    main()
