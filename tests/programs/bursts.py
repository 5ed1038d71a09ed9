"""Runs three functions of known watts in random order, on the simulated machine.

usage: bursts.py SECONDS BURST_MS W_LOW W_MIDDLE W_HIGH
"""

import mmap
import os
import random
import sys
import time

seconds, burst_ms, *watts = map(float, sys.argv[1:])
ledger = memoryview(mmap.mmap(os.open(os.environ["SIMULATED_LEDGER"], os.O_RDWR), 0)).cast("q")

BURST = """
def {name}():
    began = last = time.thread_time_ns()
    while last - began < burst_ms * 1e6:
        for _ in range(5000):
            pass
        now = time.thread_time_ns()
        ledger[{account}] += int(watts[{account}] * (now - last))
        last = now
"""
names = ("low", "middle", "high")
for account, name in enumerate(names):
    exec(BURST.format(name=name, account=account))

random.seed(1)
end = time.monotonic() + seconds
while time.monotonic() < end:
    for name in random.sample(names, 3):
        globals()[name]()
