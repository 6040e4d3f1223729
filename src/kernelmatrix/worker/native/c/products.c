/* Matrix products: out = c + a @ b, for a batch of matrices that are stored row by row. */

#include "runtime.h"

#define ROWS 4
#ifdef __AVX512F__
#define LANES 16
#else
#define LANES 8
#endif

typedef float vector __attribute__((vector_size(LANES * sizeof(float)), aligned(sizeof(float))));

#define PLAIN_PRODUCT(NAME, T) \
    void NAME(T *restrict out, const T *a, const T *b, const T *c, int batch, int m, int n, int k) { \
        for (int row = 0; row < batch * m; row++) { \
            T *sums = out + row * n; \
            for (int j = 0; j < n; j++) sums[j] = c[row * n + j]; \
            for (int i = 0; i < k; i++) \
                for (int j = 0; j < n; j++) sums[j] += a[row * k + i] * b[(row / m * k + i) * n + j]; \
        } \
    }

PLAIN_PRODUCT(km_dot_f64, double)
PLAIN_PRODUCT(km_dot_i32, i32)
static PLAIN_PRODUCT(small_product, float)

/* Work out `rows` rows of two vectors each, with all the sums in registers. */
KM_INLINE void patch(float *out, const float *a, const float *b, const float *c, int rows, int n, int k) {
    vector sums[6][2];
    for (int row = 0; row < rows; row++)
        for (int half = 0; half < 2; half++) sums[row][half] = *(const vector *)(c + row * n + half * LANES);
    for (int i = 0; i < k; i++) {
        vector left = *(const vector *)(b + i * n), right = *(const vector *)(b + i * n + LANES);
        for (int row = 0; row < rows; row++) {
            sums[row][0] += a[row * k + i] * left;
            sums[row][1] += a[row * k + i] * right;
        }
    }
    for (int row = 0; row < rows; row++)
        for (int half = 0; half < 2; half++) *(vector *)(out + row * n + half * LANES) = sums[row][half];
}

void km_dot_f32(float *out, const float *a, const float *b, const float *c, int batch, int m, int n, int k) {
    if (m % ROWS || n % (2 * LANES)) {
        small_product(out, a, b, c, batch, m, n, k);
        return;
    }
    for (; batch--; out += m * n, a += m * k, b += k * n, c += m * n)
        for (int column = 0; column < n; column += 2 * LANES) {
            /* Six rows at a time fill the registers best. They go in pairs, so that fours can cover the rest. */
            int row = 0;
            for (; row < m / 12 * 12; row += 6) patch(out + row * n + column, a + row * k, b + column, c + row * n + column, 6, n, k);
            for (; row < m; row += ROWS) patch(out + row * n + column, a + row * k, b + column, c + row * n + column, ROWS, n, k);
        }
}
