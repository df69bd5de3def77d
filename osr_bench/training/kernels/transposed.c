/* These kernels compute transposed convolutions whose stride is the side of their filters.
 *
 * Such a layer is one matrix product, which turns each input pixel into a square of output pixels.
 * Maps have their channels last. transposed.py allocates all the memory.
 */

#include "product.h"

typedef struct {
    size pixels, width; /* These describe the input. `pixels` is a multiple of 8. */
    size before, after; /* These count the input channels and the output channels. */
    size side;          /* An input pixel becomes a square with this side. */
    size columns;       /* This is a square's number of values, rounded up to whole vectors. */
    size block;         /* A thread takes this many pixels at once. It is a multiple of 8. */
    size threads;
} Layer;

/* Copy the squares of `count` input pixels from a block to the output map, or back. */
static void move_squares(const Layer *l, size first, size count, float *block, float *map,
                         int to_map) {
    size run = l->side * l->after, line = l->width * run;
    size row = first / l->width, column = first % l->width;
    for (size p = 0; p < count; p++) {
        for (size i = 0; i < l->side; i++) {
            float *in_map = map + (row * l->side + i) * line + column * run;
            float *in_block = block + p * l->columns + i * run;
            __builtin_memcpy(to_map ? in_map : in_block, to_map ? in_block : in_map,
                             run * sizeof(float));
        }
        if (++column == l->width) column = 0, row++;
    }
}

/* `filters` has the layout [columns / LANES][before][LANES], and `bias` has `columns` values. */
void enlarge(const Layer *l, const float *x, const float *filters, const float *bias, float *y,
             float *scratch) {
#pragma omp parallel num_threads(l->threads)
    {
        size columns = l->columns, end = 8 * share(l->pixels / 8, 1);
        float *block = scratch + omp_get_thread_num() * l->block * columns;
        Product forth = {l->before, 1, LANES, l->before * LANES, l->before, columns, 1};
        for (size first = 8 * share(l->pixels / 8, 0); first < end; first += l->block) {
            size count = least(l->block, end - first);
            for (size p = 0; p < count; p++)
                for (size c = 0; c < columns; c += LANES)
                    AT(block + p * columns + c) = AT(bias + c);
            multiply(forth, count, x + first * l->before, filters, block);
            move_squares(l, first, count, block, y, 1);
        }
    }
}

/* Write `dx`, and add to `dfilters` and `dbias`. `dx` or `dfilters` may be null.
 * `backwards` has the layout [before / LANES][columns][LANES], `dfilters` has the layout
 * [thread][before][columns], and `dbias` has the layout [thread][columns].
 * `scratch` must hold zeros, which stay in the columns that no square fills. */
void enlarge_back(const Layer *l, const float *x, const float *backwards, float *dy, float *dx,
                  float *dfilters, float *dbias, float *scratch) {
#pragma omp parallel num_threads(l->threads)
    {
        size columns = l->columns, thread = omp_get_thread_num(), end = 8 * share(l->pixels / 8, 1);
        float *block = scratch + thread * l->block * columns;
        Product back = {columns, 1, LANES, columns * LANES, columns, l->before, 0};
        for (size first = 8 * share(l->pixels / 8, 0); first < end; first += l->block) {
            size count = least(l->block, end - first);
            move_squares(l, first, count, block, dy, 0);
            for (size c = 0; c < columns; c += LANES) {
                vec sum = ZERO;
                for (size p = 0; p < count; p++) sum += AT(block + p * columns + c);
                AT(dbias + thread * columns + c) += sum;
            }
            Product outer = {1, l->before, columns, LANES, count, columns, 1};
            if (dfilters)
                multiply(outer, l->before, x + first * l->before, block,
                         dfilters + thread * l->before * columns);
            if (dx) multiply(back, count, block, backwards, dx + first * l->before);
        }
    }
}
