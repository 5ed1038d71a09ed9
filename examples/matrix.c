/* Multiplies two matrices twice: walking memory across the grain, then along it.
 *
 *   cc -O2 -g examples/matrix.c -o matrix && wattline profile -- ./matrix
 */
#include <stdio.h>

#define N 768
static double a[N][N], b[N][N], by_column[N][N], by_row[N][N];

static void multiply_by_column(void) {
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++)
            for (int k = 0; k < N; k++)
                by_column[i][j] += a[i][k] * b[k][j];
}

static void multiply_by_row(void) {
    for (int i = 0; i < N; i++)
        for (int k = 0; k < N; k++)
            for (int j = 0; j < N; j++)
                by_row[i][j] += a[i][k] * b[k][j];
}

int main(void) {
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++) {
            a[i][j] = (i + j) % 7;
            b[i][j] = (i * j) % 5;
        }
    multiply_by_column();
    multiply_by_row();
    printf("%g %g\n", by_column[N - 1][N - 2], by_row[N - 1][N - 2]);
    return 0;
}
