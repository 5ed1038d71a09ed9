"""Equal CPU time in the main thread, a worker and a forked child, beside sleeping threads."""

import os
import sys
import threading
import time

SECONDS = float(sys.argv[1])


def spin():
    end = time.thread_time() + SECONDS
    while time.thread_time() < end:
        total = sum([number * number for number in range(200000)])  # hot line
    return total


class Worker(threading.Thread):
    def run(self):
        spin()


def naps():
    time.sleep(100)


def in_child():
    spin()


def größe():
    spin()


if not os.fork():
    in_child()
    os._exit(0)
for _ in range(10):
    threading.Thread(target=naps, daemon=True).start()
worker = Worker()
worker.start()
größe()
worker.join()
os.wait()
