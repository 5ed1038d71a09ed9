/* transpose THREADS TILE [SIZE] [MATRICES]: writes transposed matrices to stdout. It works on
 * TILE x TILE elements at a time; a tile that fits the first-level cache is fetched only once. */
#include "common.h"

static size_t size, tile;
static uint32_t *matrix, *transposed;

static size_t tile_end(size_t start) { return start + tile < size ? start + tile : size; }

static void *transpose(void *argument) {
    const Share *share = argument;
    size_t across = (size + tile - 1) / tile;
    for (size_t number = share->first; number < share->end; number++) {
        size_t top = number / across * tile, side = number % across * tile;
        for (size_t row = top; row < tile_end(top); row++)
            for (size_t column = side; column < tile_end(side); column++)
                transposed[column * size + row] = matrix[row * size + column];
    }
    return NULL;
}

int main(int argc, char **argv) {
    int threads = argument(argc, argv, 1, 1), matrices = argument(argc, argv, 4, 1);
    tile = argument(argc, argv, 2, 32);
    size = argument(argc, argv, 3, 700);
    matrix = allocate(size * size, sizeof *matrix);
    transposed = allocate(size * size, sizeof *transposed);
    for (size_t i = 0; i < size * size; i++) matrix[i] = scramble(i);
    size_t across = (size + tile - 1) / tile;
    while (matrices--) {
        matrix[matrices % size]++;
        in_parallel(threads, across * across, transpose);
        if (fwrite(transposed, sizeof *transposed, size * size, stdout) != size * size)
            fail("cannot write");
    }
    return 0;
}
