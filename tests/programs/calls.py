"""Nothing but calls. Prints the seconds that they took."""

import sys
import time


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


began = time.perf_counter()
fibonacci(int(sys.argv[1]))
print(time.perf_counter() - began)
