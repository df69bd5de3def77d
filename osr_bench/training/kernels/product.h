/* This header declares the matrix product that all the convolutions are built on. */

#include "vectors.h"

/* A Product describes out[m][n] = Σₖ a[m·am + k·ak] · b[k·bk + n / LANES · bv + n % LANES].
 * If `adding` is 1, the sum is added to the value in `out`. */
typedef struct { size am, ak, bk, bv, depth, columns, adding; } Product;

/* Compute `rows` rows of a product. `a` and `out` must have room for a multiple of 8 rows. */
__attribute__((visibility("hidden")))
void multiply(const Product p, size rows, const float *a, const float *b, float *out);
