/* This kernel multiplies matrices that are small enough for the cache. */

#include "product.h"

#if defined(__AVX512F__) || defined(__aarch64__)
#define ROWS 8 /* ROWS × 3 sums must fit in the registers. */
#else
#define ROWS 4
#endif

/* Make the compiler hold a vector in a register. With AVX2's 16 registers, GCC would otherwise
 * read the vector again for every row, and the reads would take longer than the arithmetic. */
INLINE vec in_register(vec value) {
#if LANES == 8
    __asm__("" : "+x"(value));
#endif
    return value;
}

/* Compute a patch of a product, ROWS high and `vectors` wide, with its sums in the registers. */
INLINE void patch(const Product p, const float *a, const float *b, float *out, const int vectors) {
    vec sums[ROWS][3] = {{{0}}};
    UNROLLED for (int m = 0; m < ROWS; m++)
        UNROLLED for (int v = 0; v < vectors; v++)
            __builtin_prefetch(out + m * p.columns + v * LANES, 1);
    for (size k = 0; k < p.depth; k++, a += p.ak, b += p.bk) {
        vec factors[3];
        UNROLLED for (int v = 0; v < vectors; v++) factors[v] = in_register(AT(b + v * p.bv));
        UNROLLED for (int m = 0; m < ROWS; m++)
            UNROLLED for (int v = 0; v < vectors; v++) sums[m][v] += a[m * p.am] * factors[v];
    }
    UNROLLED for (int m = 0; m < ROWS; m++)
        UNROLLED for (int v = 0; v < vectors; v++) {
            float *to = out + m * p.columns + v * LANES;
            if (p.adding) sums[m][v] += AT(to);
            AT(to) = sums[m][v];
        }
}

void multiply(const Product p, size rows, const float *a, const float *b, float *out) {
    for (size left = p.columns / LANES, n; left; left -= n, b += n * p.bv, out += n * LANES) {
        n = left == 4 ? 2 : least(left, 3);
        for (size m = 0; m < rows; m += ROWS) {
            if (n == 3) patch(p, a + m * p.am, b, out + m * p.columns, 3);
            else if (n == 2) patch(p, a + m * p.am, b, out + m * p.columns, 2);
            else patch(p, a + m * p.am, b, out + m * p.columns, 1);
        }
    }
}
