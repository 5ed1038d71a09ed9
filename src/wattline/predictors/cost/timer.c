/* Times the outermost calls of one function, and logs each as `SECONDS FAILED ARGUMENT...`.
 * FAILED is 1 if libm was given a number outside its domain. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "wattline.h"

__thread int wattline_depth;
static __thread double first, began, total;
static __thread long calls, arguments[64];
static __thread int count;
static __thread long iterations[64]; /* of each loop that runs in slices */
static __thread double skipped;      /* what the rest of those loops would have taken */

/* CPU time, so that other programs' turns on the core do not count. */
static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

/* Asked before each iteration of a loop that runs in `blocks` of `length`. The iteration before a
 * block runs too, to fill the caches, unless that would double the work. */
int wattline_skips(int loop, long trips, long blocks, long length) {
  static __thread double warmed, started;
  long at = iterations[loop]++, block = at * blocks / trips, warming = length > 1;
  at -= ((2 * block + 1) * trips / blocks - length) / 2;
  if (at == -warming) warmed = now();
  if (at == 0) started = now();
  if (at == length) {
    double ended = now();
    skipped += (ended - started) * trips / (blocks * length) - (ended - warmed);
  }
  return at < -warming || at >= length;
}

void wattline_enter(int many, ...) {
  va_list given;
  va_start(given, many);
  for (count = 0; count < many && count < 64; count++) arguments[count] = va_arg(given, long);
  va_end(given);
  if (calls >= WARM_UP) wattline_begin("predicted function");
  memset(iterations, 0, sizeof iterations), skipped = 0;
  now(), now(); /* the clock's own code must be as warm as when its cost is measured */
  errno = 0, began = now();
  if (calls == WARM_UP) first = began;
}

void wattline_leave(void) {
  double ended = now(), overhead = now() - ended;
  int failed = errno == EDOM || errno == ERANGE;
  double seconds = ended - began - overhead;
  if (calls++ < WARM_UP) return;
  wattline_end("predicted function");
  FILE *log = fopen(LOG, "a");
  fprintf(log, "%g %d", seconds > 1e-9 ? seconds + skipped : 1e-9, failed);
  for (int n = 0; n < count; n++) fprintf(log, " %ld", arguments[n]);
  fputs("\n", log), fclose(log);
  total += seconds;
  if (calls >= MOST_CALLS || total >= ENOUGH_S || ended - first > 3 * ENOUGH_S) exit(0);
}
