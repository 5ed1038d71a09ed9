/* multiply THREADS [ROWS] [SIZE] [MATRICES]: multiplies a ROWS x SIZE matrix by a square one, and
 * prints a checksum. With MATRICES, that many square ones come, transposed, from stdin. */
#include "common.h"

static size_t rows, size;
static uint32_t *left, *transposed, *product;

static void *multiply(void *argument) {
    const Share *share = argument;
    for (size_t column = share->first; column < share->end; column++)
        for (size_t row = 0; row < rows; row++) {
            uint32_t sum = 0;
            for (size_t k = 0; k < size; k++)
                sum += left[row * size + k] * transposed[column * size + k];
            product[column * rows + row] = sum;
        }
    return NULL;
}

int main(int argc, char **argv) {
    int threads = argument(argc, argv, 1, 1), matrices = argument(argc, argv, 4, 1);
    rows = argument(argc, argv, 2, 700);
    size = argument(argc, argv, 3, 700);
    left = allocate(rows * size, sizeof *left);
    transposed = allocate(size * size, sizeof *transposed);
    product = allocate(rows * size, sizeof *product);
    for (size_t i = 0; i < rows * size; i++) left[i] = scramble(i);
    uint32_t checksum = 0;
    while (matrices--) {
        if (argc <= 4)
            for (size_t i = 0; i < size * size; i++) transposed[i] = scramble(~i);
        else if (fread(transposed, sizeof *transposed, size * size, stdin) != size * size)
            fail("the input ended early");
        in_parallel(threads, size, multiply);
        for (size_t i = 0; i < rows * size; i++) checksum = checksum * 31 + product[i];
    }
    printf("%u\n", checksum);
    return 0;
}
