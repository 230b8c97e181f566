/* The kernel for AVX2 with F16C and FMA: eight elements at a time. */
#include "kernel/kernel.h"

#ifdef __x86_64__
#include <immintrin.h>
#include <math.h>

#define TARGET __attribute__((target("avx2,f16c,fma")))
#include "kernel/walk.h"

#define LANES 8
typedef __m256 floats_t;
typedef uint32_t words_t __attribute__((vector_size(4 * LANES)));
typedef __m128i halves_t;

INLINE floats_t load_floats(shmds_type_t type, const void *from)
{
    switch (type) {
    case SHMDS_UINT8:
        return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64(from)));
    case SHMDS_INT8:
        return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64(from)));
    case SHMDS_UINT16:
        return _mm256_cvtepi32_ps(_mm256_cvtepu16_epi32(_mm_loadu_si128(from)));
    case SHMDS_INT16:
        return _mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(_mm_loadu_si128(from)));
    case SHMDS_INT32:
        return _mm256_cvtepi32_ps(_mm256_loadu_si256(from));
    case SHMDS_FLOAT16:
        return _mm256_cvtph_ps(_mm_loadu_si128(from));
    case SHMDS_BFLOAT16:
        return (floats_t)((words_t)_mm256_cvtepu16_epi32(_mm_loadu_si128(from)) << 16);
    case SHMDS_FLOAT32:
        return _mm256_loadu_ps(from);
    default:
        return _mm256_set_m128(_mm256_cvtpd_ps(_mm256_loadu_pd((const double *)from + 4)),
                               _mm256_cvtpd_ps(_mm256_loadu_pd(from)));
    }
}

/* Under the upper bytes of 2^23, a byte x is the float 2^23 + x, with no instruction to convert it.
 * One fused step then gives x * scale, rounded once like a plain product. */
INLINE void scale_bytes(floats_t pair[2], const void *from, float scale)
{
    /* Each half keeps the eight bytes that it needs, and gets 2^23 in place of the others. */
    __m256i bytes = _mm256_blend_epi32(_mm256_broadcastsi128_si256(_mm_loadu_si128(from)),
                                       (__m256i)_mm256_set1_ps(0x1p23F), 0x5a);
    words_t picks = {0x0f0e0d00, 0x0f0e0d01, 0x0f0e0d02, 0x0f0e0d03,
                     0x03020104, 0x03020105, 0x03020106, 0x03020107};
    floats_t factor = _mm256_set1_ps(scale), bias = factor * -0x1p23F;

    pair[0] = _mm256_fmadd_ps((floats_t)_mm256_shuffle_epi8(bytes, (__m256i)picks), factor, bias);
    picks += 8;
    pair[1] = _mm256_fmadd_ps((floats_t)_mm256_shuffle_epi8(bytes, (__m256i)picks), factor, bias);
}

/* Whether scale_bytes() would overflow, or lose the sign of a zero that only -0 is added to. */
static bool defeats_scale_bytes(const smd_conversion_t *how)
{
    return how->from == SHMDS_UINT8 &&
           (fabs(how->scale) > 0x1p100 ||
            (signbit(how->scale) && signbit(how->offset) && (float)how->offset == 0));
}

INLINE halves_t to_float16(floats_t values)
{
    return _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT);
}

INLINE halves_t narrow(words_t words)
{
    return _mm_packus_epi32(_mm256_castsi256_si128((__m256i)words),
                            _mm256_extracti128_si256((__m256i)words, 1));
}

INLINE void stream_halves(void *out, halves_t halves)
{
    _mm_stream_si128(out, halves);
}

INLINE void stream_words(uint8_t *out, words_t words)
{
    stream_halves(out, _mm256_castsi256_si128((__m256i)words));
    stream_halves(out + 16, _mm256_extracti128_si256((__m256i)words, 1));
}

INLINE void stream_aligned(void *out, words_t words)
{
    _mm256_stream_si256(out, (__m256i)words);
}

#include "kernel/strip_integers.h"
#include "kernel/strip_vector.h"

static TARGET void convert_or_pass(const smd_runs_t *runs, const smd_conversion_t *conversion)
{
    if (defeats_scale_bytes(conversion))
        smd_kernel_portable.convert(runs, conversion);
    else
        convert(runs, conversion, &smd_kernel_portable);
}

const smd_kernel_t smd_kernel_avx2 = {"avx2", copy, convert_or_pass, all_below, compute, cast};
#endif
