/* The kernel for AVX-512F: sixteen elements at a time. */
#include "kernel/kernel.h"

#ifdef __x86_64__

/* The tests also build this file for CPUs without AVX-512, and bring their own intrinsics. */
#ifndef TARGET
#include <immintrin.h>
#define TARGET __attribute__((target("avx512f")))
#endif
/* Cores with AVX-512 keep more cache misses in flight. These were measured on Zen 5. */
#define MOST_AHEAD  64
#define BYTES_AHEAD 7680
#include "kernel/walk.h"

#define LANES 16
typedef __m512 floats_t;
typedef uint32_t words_t __attribute__((vector_size(4 * LANES)));
typedef __m256i halves_t;

INLINE floats_t load_doubles(const double *from)
{
    __m256 low = _mm512_cvtpd_ps(_mm512_loadu_pd(from));
    __m256 high = _mm512_cvtpd_ps(_mm512_loadu_pd(from + 8));

    return (floats_t)_mm512_inserti64x4(_mm512_castsi256_si512((__m256i)low), (__m256i)high, 1);
}

INLINE floats_t load_floats(shmds_type_t type, const void *from)
{
    switch (type) {
    case SHMDS_UINT8:
        return _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm_loadu_si128(from)));
    case SHMDS_INT8:
        return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_loadu_si128(from)));
    case SHMDS_UINT16:
        return _mm512_cvtepi32_ps(_mm512_cvtepu16_epi32(_mm256_loadu_si256(from)));
    case SHMDS_INT16:
        return _mm512_cvtepi32_ps(_mm512_cvtepi16_epi32(_mm256_loadu_si256(from)));
    case SHMDS_INT32:
        return _mm512_cvtepi32_ps(_mm512_loadu_si512(from));
    case SHMDS_FLOAT16:
        return _mm512_cvtph_ps(_mm256_loadu_si256(from));
    case SHMDS_BFLOAT16:
        return (floats_t)((words_t)_mm512_cvtepu16_epi32(_mm256_loadu_si256(from)) << 16);
    case SHMDS_FLOAT32:
        return _mm512_loadu_ps(from);
    default:
        return load_doubles(from);
    }
}

INLINE void scale_bytes(floats_t pair[2], const uint8_t *from, float scale)
{
    pair[0] = load_floats(SHMDS_UINT8, from) * scale;
    pair[1] = load_floats(SHMDS_UINT8, from + LANES) * scale;
}

INLINE halves_t to_float16(floats_t values)
{
    return _mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT);
}

INLINE halves_t narrow(words_t words)
{
    return _mm512_cvtepi32_epi16((__m512i)words);
}

INLINE void stream_halves(uint8_t *out, halves_t halves)
{
    _mm_stream_si128((void *)out, _mm256_castsi256_si128(halves));
    _mm_stream_si128((void *)(out + 16), _mm256_extracti128_si256(halves, 1));
}

INLINE void stream_words(uint8_t *out, words_t words)
{
    stream_halves(out, _mm512_castsi512_si256((__m512i)words));
    stream_halves(out + 32, _mm512_extracti64x4_epi64((__m512i)words, 1));
}

INLINE void stream_aligned(void *out, words_t words)
{
    _mm512_stream_si512(out, (__m512i)words);
}

#include "kernel/strip_vector.h"

static TARGET void convert_or_pass(const smd_runs_t *runs, const smd_conversion_t *conversion)
{
    convert(runs, conversion, &smd_kernel_avx2);
}

/* AVX-512F has no wider instructions for bytes and words. */
static bool cast(const smd_strip_t *strip)
{
    return smd_kernel_avx2.cast(strip);
}

const smd_kernel_t smd_kernel_avx512 = {"avx512", copy, convert_or_pass, all_below, compute, cast};
#endif
