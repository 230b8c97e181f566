/* The loops for AVX2: four numbers at a time. */
#include "summary/tile.h"

#ifdef __x86_64__
#include <immintrin.h>

#define TARGET __attribute__((target("avx2")))
#define WIDTH  4
typedef double doubles_t __attribute__((vector_size(8 * WIDTH)));
typedef int64_t flags_t __attribute__((vector_size(8 * WIDTH)));

static inline TARGET doubles_t lower(doubles_t a, doubles_t b)
{
    return _mm256_min_pd(a, b);
}

static inline TARGET doubles_t higher(doubles_t a, doubles_t b)
{
    return _mm256_max_pd(a, b);
}

static inline TARGET flags_t load_flags(const uint8_t *mask)
{
    return (flags_t)_mm256_cvtepu8_epi64(_mm_loadu_si32(mask)) > 0;
}

#include "summary/tile_loop.h"

const smd_tile_loops_t smd_tile_avx2 = {add, widen, hide};
#endif
