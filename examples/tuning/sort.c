/* sort THREADS [KEYS] [REPEATS]: a counting sort of integers, which prints a checksum. */
#include <string.h>

#include "common.h"

enum { RANGE = 1 << 16 };
static uint32_t *keys, *sorted, (*places)[RANGE];

static void *count(void *argument) {
    const Share *share = argument;
    memset(places[share->thread], 0, sizeof *places);
    for (size_t i = share->first; i < share->end; i++) places[share->thread][keys[i]]++;
    return NULL;
}

static void *scatter(void *argument) {
    const Share *share = argument;
    for (size_t i = share->first; i < share->end; i++)
        sorted[places[share->thread][keys[i]]++] = keys[i];
    return NULL;
}

int main(int argc, char **argv) {
    int threads = argument(argc, argv, 1, 1), repeats = argument(argc, argv, 3, 4);
    size_t length = argument(argc, argv, 2, 2000000);
    keys = allocate(length, sizeof *keys);
    sorted = allocate(length, sizeof *sorted);
    places = allocate(threads, sizeof *places);
    for (size_t i = 0; i < length; i++) keys[i] = scramble(i) % RANGE;
    while (repeats--) {
        in_parallel(threads, length, count);
        for (uint32_t key = 0, place = 0; key < RANGE; key++)
            for (int t = 0; t < threads; t++) {
                uint32_t found = places[t][key];
                places[t][key] = place;
                place += found;
            }
        in_parallel(threads, length, scatter);
    }
    uint32_t checksum = 0;
    for (size_t i = 0; i < length; i++) checksum = checksum * 31 + sorted[i];
    printf("%u\n", checksum);
    return 0;
}
