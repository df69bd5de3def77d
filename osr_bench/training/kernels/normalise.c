/* These kernels compute BatchNorm, an activation and a skip connection. They pass over memory
 * twice on the way forward, and twice on the way back.
 *
 * A map is `pixels` rows of `channels` values. With its statistics known, BatchNorm is
 * z · scale + shift. normalisation.py does the arithmetic between the passes.
 */

#include "vectors.h"

#define RUN 32 /* This many pixels are summed in float32, before the sum goes on in float64. */

typedef struct {
    size pixels, channels;
    size silu; /* The activation is SiLU if this is 1, and ReLU if it is 0. */
    size threads;
} Map;

/* Return 1 / (1 + e⁻ˣ). e⁻ˣ is 2ⁿ times the Taylor series of a remainder within ±ln 2 / 2. */
INLINE vec sigmoid(vec x) {
    vec limit = ZERO + 60, t = -where(x > limit, limit, where(x < -limit, -limit, x));
    ivec biased = __builtin_convertvector(t * 1.44269504f + 127.5f, ivec);
    vec n = __builtin_convertvector(biased - 127, vec);
    vec r = t - n * 0.693359375f + n * 2.12194440e-4f, sum = ZERO + 1.0f / 720;
    sum = ((sum * r + 1.0f / 120) * r + 1.0f / 24) * r + 1.0f / 6;
    sum = ((sum * r + 0.5f) * r + 1) * r + 1;
    return 1 / (1 + sum * (vec)(biased << 23));
}

/* Add two vectors to this thread's sums. `sums` has the layout [thread][2][channels]. */
INLINE void add_sums(const Map *m, double *sums, size c, vec first, vec second) {
    double *own = sums + 2 * m->channels * omp_get_thread_num() + c;
    for (int i = 0; i < LANES; i++) own[i] += first[i], own[m->channels + i] += second[i];
}

/* Sum d and d², where d is z minus its first pixel, so that a large mean cancels no digits. */
void moments(const Map *m, const float *z, double *sums) {
#pragma omp parallel num_threads(m->threads)
    for (size first = share(m->pixels, 0), end = share(m->pixels, 1); first < end; first += RUN)
        for (size c = 0; c < m->channels; c += LANES) {
            vec plain = ZERO, squared = ZERO;
            for (size p = first; p < least(first + RUN, end); p++) {
                vec d = AT(z + p * m->channels + c) - AT(z + c);
                plain += d, squared += d * d;
            }
            add_sums(m, sums, c, plain, squared);
        }
}

/* Write y = activation(z · scale + shift) + skip. `skip` may be null. */
void activate(const Map *m, const float *z, const float *scale, const float *shift,
              const float *skip, float *y) {
    size channels = m->channels, silu = m->silu;
#pragma omp parallel for num_threads(m->threads)
    for (size p = 0; p < m->pixels; p++)
        for (size c = 0, at = p * channels; c < channels; c += LANES, at += LANES) {
            vec u = AT(z + at) * AT(scale + c) + AT(shift + c);
            if (silu) u *= sigmoid(u);
            else u = where(u < 0, ZERO, u);
            if (skip) u += AT(skip + at);
            AT(y + at) = u;
        }
}

/* Write g, the gradient at BatchNorm's output, and sum both g and g · (z − mean). */
void activate_back(const Map *m, const float *z, const float *scale, const float *shift,
                   const float *mean, const float *dy, float *g, double *sums) {
    size channels = m->channels, silu = m->silu;
#pragma omp parallel num_threads(m->threads)
    for (size first = share(m->pixels, 0), end = share(m->pixels, 1); first < end; first += RUN) {
        vec plain[channels / LANES], centred[channels / LANES];
        for (size v = 0; v < channels / LANES; v++) plain[v] = centred[v] = ZERO;
        for (size p = first; p < least(first + RUN, end); p++)
            for (size c = 0, at = p * channels; c < channels; c += LANES, at += LANES) {
                vec u = AT(z + at) * AT(scale + c) + AT(shift + c), slope;
                if (silu) slope = sigmoid(u), slope *= 1 + u * (1 - slope);
                else slope = where(u > 0, ZERO + 1, ZERO);
                vec found = AT(g + at) = AT(dy + at) * slope;
                plain[c / LANES] += found, centred[c / LANES] += found * (AT(z + at) - AT(mean + c));
            }
        for (size v = 0; v < channels / LANES; v++) add_sums(m, sums, v * LANES, plain[v], centred[v]);
    }
}

/* Overwrite g with the gradient at BatchNorm's input: g · scale + z · slope + offset. */
void normalise_back(const Map *m, const float *z, const float *scale, const float *slope,
                    const float *offset, float *g) {
    size channels = m->channels;
#pragma omp parallel for num_threads(m->threads)
    for (size p = 0; p < m->pixels; p++)
        for (size c = 0, at = p * channels; c < channels; c += LANES, at += LANES)
            AT(g + at) = AT(g + at) * AT(scale + c) + (AT(z + at) * AT(slope + c) + AT(offset + c));
}
