/* These kernels compute 3×3 convolutions with stride 1 and padding 1, by Winograd's F(4×4, 3×3).
 *
 * A tile of 4×4 outputs comes from 6×6 inputs. After a change of basis, a tile takes 36 products
 * for each pair of channels, where the plain form takes 144. See Lavin and Gray, "Fast
 * Algorithms for Convolutional Neural Networks" (2016), which gives the matrices A and B.
 *
 * Maps have their channels last. A thread takes a block of tiles through all the steps, so that
 * the transformed values stay in its cache. convolution.py allocates all the memory.
 */

#include "product.h"

typedef struct {
    size images, height, width;
    size before, after; /* These count the input channels and the output channels. */
    size pool;          /* A 2×2 max-pool follows if this is 1. */
    size block;         /* A thread transforms this many tiles at once. It is a multiple of 8. */
    size threads;
} Layer;

typedef struct { size image, top, left; } Tile;

size lanes(void) { return LANES; }

INLINE size tiles_per_image(const Layer *l) { return ((l->height + 3) / 4) * ((l->width + 3) / 4); }

INLINE Tile tile_at(const Layer *l, size number) {
    size across = (l->width + 3) / 4, within = number % tiles_per_image(l);
    return (Tile){number / tiles_per_image(l), within / across * 4, within % across * 4};
}

INLINE int inside(const Layer *l, size row, size column) {
    return row >= 0 && row < l->height && column >= 0 && column < l->width;
}

/* Return the offset of a pixel in a map, which is pooled if `half` is 1. */
INLINE size pixel(const Layer *l, size image, size row, size column, int half) {
    size height = (l->height + half) >> half, width = (l->width + half) >> half;
    return (image * height + (row >> half)) * width + (column >> half);
}

/* Return the distance between a block's 36 matrices. A gap keeps them off each other's cache
 * lines. */
INLINE size plane(const Layer *l, size channels) { return l->block * channels + 16; }

/* The next four functions multiply one line of a tile by Bᵀ, B, Aᵀ and A, in place. The values of
 * the line lie `s` apart. */

INLINE void by_bt(vec *d, int s) {
    vec a = d[4 * s] - 4 * d[2 * s], b = d[3 * s] - 4 * d[s];
    vec c = d[4 * s] - d[2 * s], e = d[3 * s] - d[s];
    d[0] = 4 * (d[0] - d[2 * s]) + c, d[5 * s] = d[5 * s] - d[3 * s] - 4 * e;
    d[s] = a + b, d[2 * s] = a - b, d[3 * s] = c + 2 * e, d[4 * s] = c - 2 * e;
}

INLINE void by_b(vec *d, int s) {
    vec a = d[s] + d[2 * s], b = d[s] - d[2 * s], c = d[3 * s] + d[4 * s], e = d[3 * s] - d[4 * s];
    d[s] = 4 * (d[5 * s] - b) - 2 * e, d[2 * s] = -5 * d[0] - 4 * a - c;
    d[3 * s] = b + 2 * e - 5 * d[5 * s], d[4 * s] = d[0] + a + c, d[0] *= 4;
}

INLINE void by_at(vec *d, int s) {
    vec a = d[s] + d[2 * s], b = d[s] - d[2 * s], c = d[3 * s] + d[4 * s], e = d[3 * s] - d[4 * s];
    d[0] += a + c, d[s] = b + 2 * e, d[2 * s] = a + 4 * c, d[3 * s] = b + 8 * e + d[5 * s];
}

INLINE void by_a(vec *d, int s) {
    vec a = d[0] + d[2 * s], b = d[s] + d[3 * s], c = d[0] + 4 * d[2 * s], e = d[s] + 4 * d[3 * s];
    d[5 * s] = d[3 * s];
    d[s] = a + b, d[2 * s] = a - b, d[3 * s] = c + 2 * e, d[4 * s] = c - 2 * e;
}

/* Multiply a block's tiles by the filters, which have the layout [36][to / LANES][from][LANES]. */
static void by_filters(const Layer *l, size count, const float *tiles, size from,
                       const float *filters, size to, float *out) {
    Product p = {from, 1, LANES, from * LANES, from, to, 0};
    for (int i = 0; i < 36; i++)
        multiply(p, count, tiles + i * plane(l, from), filters + i * from * to,
                 out + i * plane(l, to));
}

/* Read a tile's 6×6 inputs, with zeros outside the map, and change their basis. */
static void read_inputs(const Layer *l, size number, const float *x, float *to) {
    Tile t = tile_at(l, number);
    size step = plane(l, l->before), channels = l->before, line = l->width * channels;
    size corner = pixel(l, t.image, t.top - 1, t.left - 1, 0) * channels;
    for (size next = 0; next < channels; next += LANES) {
        size c = least(next, channels - LANES); /* The last two vectors may overlap. */
        vec d[36];
        UNROLLED for (int i = 0; i < 6; i++) {
            UNROLLED for (int j = 0; j < 6; j++)
                d[6 * i + j] = inside(l, t.top + i - 1, t.left + j - 1)
                                   ? AT(x + (corner + i * line + j * channels + c)) : ZERO;
            by_bt(d + 6 * i, 1);
        }
        UNROLLED for (int j = 0; j < 6; j++) {
            by_bt(d + j, 6);
            UNROLLED for (int i = 0; i < 6; i++) AT(to + (6 * i + j) * step + c) = d[6 * i + j];
        }
    }
}

/* Turn a tile's products into its outputs, pool them if the layer does, and add the bias.
 * `winners` gets two bits for each of a tile's four pools: the place of the largest value. */
static void write_outputs(const Layer *layer, size number, const float *from, const float *bias,
                          float *y, int32_t *winners) {
    const Layer copy = *layer, *l = &copy; /* No store through a pointer can change this copy. */
    Tile t = tile_at(l, number);
    size step = plane(l, l->after);
    for (size c = 0; c < l->after; c += LANES) {
        vec d[36], offset = bias ? AT(bias + c) : ZERO;
        UNROLLED for (int j = 0; j < 6; j++) {
            UNROLLED for (int i = 0; i < 6; i++) d[6 * i + j] = AT(from + (6 * i + j) * step + c);
            by_at(d + j, 6);
        }
        UNROLLED for (int i = 0; i < 4; i++) by_at(d + 6 * i, 1);
        if (!l->pool) {
            UNROLLED for (int i = 0; i < 4; i++)
                UNROLLED for (int j = 0; j < 4; j++)
                    if (inside(l, t.top + i, t.left + j))
                        AT(y + pixel(l, t.image, t.top + i, t.left + j, 0) * l->after + c) =
                            d[6 * i + j] + offset;
            continue;
        }
        ivec places = {0};
        UNROLLED for (int pool = 0; pool < 4; pool++) {
            int i = pool & 2, j = 2 * (pool & 1);
            if (!inside(l, t.top + i, t.left + j)) continue;
            vec best = d[6 * i + j];
            ivec place = {0};
            UNROLLED for (int at = 1; at < 4; at++) {
                if (!inside(l, t.top + i + at / 2, t.left + j + at % 2)) continue;
                vec value = d[6 * (i + at / 2) + j + at % 2];
                ivec larger = value > best;
                best = where(larger, value, best), place = (larger & at) | (~larger & place);
            }
            AT(y + pixel(l, t.image, t.top + i, t.left + j, 1) * l->after + c) = best + offset;
            places |= place << 2 * pool;
        }
        *(ivec *)(winners + number * l->after + c) = places;
    }
}

/* Read a tile's output gradients and change their basis. This is the transpose of write_outputs. */
static void read_gradients(const Layer *layer, size number, const float *dy,
                           const int32_t *winners, float *to) {
    const Layer copy = *layer, *l = &copy;
    Tile t = tile_at(l, number);
    size step = plane(l, l->after);
    for (size c = 0; c < l->after; c += LANES) {
        vec d[36];
        UNROLLED for (int i = 0; i < 4; i++) {
            UNROLLED for (int j = 0; j < 4; j++) {
                vec g = ZERO;
                if (!inside(l, t.top + i, t.left + j)) {
                } else if (l->pool) {
                    ivec places = *(ivec *)(winners + number * l->after + c);
                    ivec won = (places >> 2 * ((i & 2) + j / 2) & 3) == 2 * (i & 1) + (j & 1);
                    g = AT(dy + pixel(l, t.image, t.top + i, t.left + j, 1) * l->after + c);
                    g = where(won, g, ZERO);
                } else {
                    g = AT(dy + pixel(l, t.image, t.top + i, t.left + j, 0) * l->after + c);
                }
                d[6 * i + j] = g;
            }
            by_a(d + 6 * i, 1);
        }
        UNROLLED for (int j = 0; j < 6; j++) {
            by_a(d + j, 6);
            UNROLLED for (int i = 0; i < 6; i++) AT(to + (6 * i + j) * step + c) = d[6 * i + j];
        }
    }
}

/* Add a tile's input gradients to `dx`. This is the transpose of read_inputs.
 * The tiles overlap, so an image's first tile clears the whole image's gradient. */
static void add_gradients(const Layer *layer, size number, const float *from, float *dx) {
    const Layer copy = *layer, *l = &copy;
    Tile t = tile_at(l, number);
    size step = plane(l, l->before), area = l->height * l->width * l->before;
    if (!t.top && !t.left) __builtin_memset(dx + t.image * area, 0, area * sizeof(float));
    for (size c = 0; c < l->before; c += LANES) {
        vec d[36];
        UNROLLED for (int j = 0; j < 6; j++) {
            UNROLLED for (int i = 0; i < 6; i++) d[6 * i + j] = AT(from + (6 * i + j) * step + c);
            by_b(d + j, 6);
        }
        UNROLLED for (int i = 0; i < 6; i++) {
            by_b(d + 6 * i, 1);
            UNROLLED for (int j = 0; j < 6; j++)
                if (inside(l, t.top + i - 1, t.left + j - 1))
                    AT(dx + pixel(l, t.image, t.top + i - 1, t.left + j - 1, 0) * l->before + c) +=
                        d[6 * i + j];
        }
    }
}

INLINE float *own_scratch(const Layer *l, float *scratch) {
    return scratch + omp_get_thread_num() * 36 * (plane(l, l->before) + plane(l, l->after));
}

void convolve(const Layer *l, const float *x, const float *filters, const float *bias, float *y,
              int32_t *winners, float *scratch) {
#pragma omp parallel num_threads(l->threads)
    {
        float *inputs = own_scratch(l, scratch), *outputs = inputs + 36 * plane(l, l->before);
        size tiles = l->images * tiles_per_image(l), end = share(tiles, 1);
        for (size first = share(tiles, 0); first < end; first += l->block) {
            size count = least(l->block, end - first);
            for (size t = 0; t < count; t++) read_inputs(l, first + t, x, inputs + t * l->before);
            by_filters(l, count, inputs, l->before, filters, l->after, outputs);
            for (size t = 0; t < count; t++)
                write_outputs(l, first + t, outputs + t * l->after, bias, y, winners);
        }
    }
}

/* Compute the gradients of the input and the filters, and return the number of threads that ran.
 * `dx` or `dfilters` may be null. `dfilters` has the layout [thread][36][before][after].
 * Every thread must get at least one image. */
size convolve_back(const Layer *l, const float *x, const float *transposed, const float *dy,
                   const int32_t *winners, float *dx, float *dfilters, float *scratch) {
    size team = 1;
#pragma omp parallel num_threads(l->threads)
    {
        float *inputs = own_scratch(l, scratch), *outputs = inputs + 36 * plane(l, l->before);
        size start = share(l->images, 0) * tiles_per_image(l), pairs = l->before * l->after;
        size end = share(l->images, 1) * tiles_per_image(l), thread = omp_get_thread_num();
        if (!thread) team = omp_get_num_threads();
        for (size first = start; first < end; first += l->block) {
            size count = least(l->block, end - first);
            for (size t = 0; t < count; t++)
                read_gradients(l, first + t, dy, winners, outputs + t * l->after);
            if (dfilters) {
                for (size t = 0; t < count; t++)
                    read_inputs(l, first + t, x, inputs + t * l->before);
                Product p = {1, l->before, l->after, LANES, count, l->after, first > start};
                for (int i = 0; i < 36; i++)
                    multiply(p, l->before, inputs + i * plane(l, l->before),
                             outputs + i * plane(l, l->after), dfilters + (36 * thread + i) * pairs);
            }
            if (dx) {
                by_filters(l, count, outputs, l->after, transposed, l->before, inputs);
                for (size t = 0; t < count; t++)
                    add_gradients(l, first + t, inputs + t * l->before, dx);
            }
        }
    }
    return team;
}
