/* This header defines a vector of channels, which is as wide as the CPU's registers.
 * GCC and Clang turn arithmetic on such vectors into SIMD code.
 */

#include <omp.h>
#include <stdint.h>

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8")
#define AT(pointer) (*(vec *)(pointer))

typedef float vec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t ivec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int64_t size;

static const vec ZERO = {0};

INLINE vec where(ivec is, vec yes, vec no) { return (vec)((is & (ivec)yes) | (~is & (ivec)no)); }

INLINE size least(size a, size b) { return a < b ? a : b; }

/* Return where this thread's share of `count` items starts (`end` is 0) or ends (`end` is 1). */
INLINE size share(size count, int end) {
    return count * (omp_get_thread_num() + end) / omp_get_num_threads();
}
