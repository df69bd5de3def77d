/* This kernel computes the gradients of a PReLU with one slope, in one pass over memory. */

#include "vectors.h"

#define RUN 1024 /* This many values are summed in float32, before the sum goes on in float64. */

typedef struct {
    size count; /* The number of values is a multiple of LANES. */
    size threads;
} Values;

/* Write `dx`, and write each thread's share of the slope's gradient to dslope[thread]. */
void prelu_back(const Values *v, const float *x, const float *slope, const float *dy, float *dx,
                double *dslope) {
    size count = v->count;
    float factor = *slope;
#pragma omp parallel num_threads(v->threads)
    {
        double total = 0;
#pragma omp for schedule(static)
        for (size first = 0; first < count; first += RUN) {
            vec sum = ZERO;
            for (size at = first; at < least(first + RUN, count); at += LANES) {
                vec value = AT(x + at), g = AT(dy + at);
                AT(dx + at) = where(value > 0, g, g * factor);
                sum += where(value > 0, ZERO, g * value);
            }
            for (int i = 0; i < LANES; i++) total += sum[i];
        }
        dslope[omp_get_thread_num()] = total;
    }
}
