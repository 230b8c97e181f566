/* The AVX-512 kernel's own source, built so that it runs wherever AVX2 does.
 *
 * Intel defines each of its intrinsics lane by lane, so here they are the CPU's own 256-bit
 * instruction of the same name, on both halves. (Debian's SIMDe has none of the conversions.) */
#ifdef __x86_64__
#include <immintrin.h>
#include <stdint.h>

/* Vectors wider than the CPU has are passed only between inlined functions. */
#pragma GCC diagnostic ignored "-Wpsabi"

#define TARGET __attribute__((target("avx2,f16c")))

#undef _mm512_inserti64x4
#undef _mm512_extracti64x4_epi64
#undef _mm512_cvtps_ph

/* Half `i` of `whole`, as a `half`; and two halves as a `whole`. */
#define HALF(half, whole, i)                                                                       \
    ((union {                                                                                      \
         __typeof__(whole) all;                                                                    \
         half halves[2];                                                                           \
     }){.all = (whole)}                                                                            \
         .halves[i])
#define JOIN(whole, low, high)                                                                     \
    ((union {                                                                                      \
         __typeof__(low) halves[2];                                                                \
         whole all;                                                                                \
     }){.halves = {low, high}}                                                                     \
         .all)
#define BOTH(whole, op, half, x) JOIN(whole, op(HALF(half, x, 0)), op(HALF(half, x, 1)))

typedef uint32_t wide_t __attribute__((vector_size(64)));
typedef uint16_t narrow_t __attribute__((vector_size(32)));

#define _mm512_loadu_pd(from)    (*(const __m512d_u *)(from))
#define _mm512_loadu_ps(from)    (*(const __m512_u *)(from))
#define _mm512_loadu_si512(from) (*(const __m512i_u *)(from))
#define _mm512_stream_si512(out, x)                                                                \
    (_mm256_stream_si256((uintptr_t)(out) % 64 == 0 ? (out) : NULL, HALF(__m256i, x, 0)),          \
     _mm256_stream_si256((__m256i *)(out) + 1, HALF(__m256i, x, 1)))
#define _mm512_castsi256_si512(x)       JOIN(__m512i, x, _mm256_set1_epi8(-1))
#define _mm512_castsi512_si256(x)       HALF(__m256i, x, 0)
#define _mm512_extracti64x4_epi64(x, i) HALF(__m256i, x, i)
#define _mm512_inserti64x4(x, y, i)                                                                \
    JOIN(__m512i, (i) ? HALF(__m256i, x, 0) : (y), (i) ? (y) : HALF(__m256i, x, 1))

#define _mm512_cvtepu8_epi32(x)                                                                    \
    JOIN(__m512i, _mm256_cvtepu8_epi32(x), _mm256_cvtepu8_epi32(_mm_srli_si128(x, 8)))
#define _mm512_cvtepi8_epi32(x)                                                                    \
    JOIN(__m512i, _mm256_cvtepi8_epi32(x), _mm256_cvtepi8_epi32(_mm_srli_si128(x, 8)))
#define _mm512_cvtepu16_epi32(x) BOTH(__m512i, _mm256_cvtepu16_epi32, __m128i, x)
#define _mm512_cvtepi16_epi32(x) BOTH(__m512i, _mm256_cvtepi16_epi32, __m128i, x)
#define _mm512_cvtepi32_ps(x)    BOTH(__m512, _mm256_cvtepi32_ps, __m256i, x)
#define _mm512_cvtph_ps(x)       BOTH(__m512, _mm256_cvtph_ps, __m128i, x)
#define _mm512_cvtpd_ps(x)       BOTH(__m256, _mm256_cvtpd_ps, __m256d, x)
#define _mm512_cvtps_ph(x, mode)                                                                   \
    JOIN(__m256i, _mm256_cvtps_ph(HALF(__m256, x, 0), mode),                                       \
         _mm256_cvtps_ph(HALF(__m256, x, 1), mode))
#define _mm512_cvtepi32_epi16(x) ((__m256i) __builtin_convertvector((wide_t)(x), narrow_t))
#endif

#define smd_kernel_avx512 kernel_avx512_emulated
#include "kernel/avx512.c" // NOLINT(bugprone-suspicious-include): the point is that very source
