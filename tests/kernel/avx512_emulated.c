/* The AVX-512 kernel's own source, built so that it runs wherever AVX2 does.
 *
 * Intel defines each of its intrinsics lane by lane, so here they are the CPU's own 256-bit
 * instruction of the same name, on both halves. (Debian's SIMDe has none of the conversions.) */
#ifdef __x86_64__
#include <immintrin.h>
#include <stdint.h>

#define TARGET __attribute__((target("avx2,f16c")))

#undef _mm512_inserti64x4
#undef _mm512_extracti64x4_epi64
#undef _mm512_cvtps_ph

/* A vector as its halves. */
typedef union {
    __m512i all;
    __m256i half[2];
} split512_t;

typedef union {
    __m256i all;
    __m128i half[2];
} split256_t;

#define HALF(bits, x, n)   ((split##bits##_t){.all = (__m##bits##i)(x)}.half[n])
#define JOIN512(low, high) ((split512_t){.half = {(__m256i)(low), (__m256i)(high)}}.all)
#define JOIN256(low, high) ((split256_t){.half = {(__m128i)(low), (__m128i)(high)}}.all)
#define WIDEN(op, x)       JOIN512(op(HALF(256, x, 0)), op(HALF(256, x, 1)))

typedef uint32_t wide_t __attribute__((vector_size(64)));
typedef uint16_t narrow_t __attribute__((vector_size(32)));

#define _mm512_loadu_pd(from)           (*(const __m512d_u *)(from))
#define _mm512_loadu_ps(from)           (*(const __m512_u *)(from))
#define _mm512_loadu_si512(from)        (*(const __m512i_u *)(from))
#define _mm512_castsi256_si512(x)       JOIN512(x, _mm256_set1_epi8(-1))
#define _mm512_castsi512_si256(x)       HALF(512, x, 0)
#define _mm512_extracti64x4_epi64(x, i) HALF(512, x, i)
#define _mm512_inserti64x4(x, y, i)                                                                \
    JOIN512((i) ? HALF(512, x, 0) : (y), (i) ? (y) : HALF(512, x, 1))

/* Like the real one, it faults unless the address is a multiple of 64. */
#define _mm512_stream_si512(out, x)                                                                \
    ((uintptr_t)(out) % 64 != 0 ? __builtin_trap() : (void)0,                                      \
     _mm256_stream_si256(out, HALF(512, x, 0)),                                                    \
     _mm256_stream_si256((__m256i *)(out) + 1, HALF(512, x, 1)))

#define _mm512_cvtepu8_epi32(x)                                                                    \
    JOIN512(_mm256_cvtepu8_epi32(x), _mm256_cvtepu8_epi32(_mm_srli_si128(x, 8)))
#define _mm512_cvtepi8_epi32(x)                                                                    \
    JOIN512(_mm256_cvtepi8_epi32(x), _mm256_cvtepi8_epi32(_mm_srli_si128(x, 8)))
#define _mm512_cvtepu16_epi32(x) WIDEN(_mm256_cvtepu16_epi32, x)
#define _mm512_cvtepi16_epi32(x) WIDEN(_mm256_cvtepi16_epi32, x)
#define _mm512_cvtph_ps(x)       ((__m512)WIDEN(_mm256_cvtph_ps, x))
#define _mm512_cvtepi32_ps(x)                                                                      \
    ((__m512)JOIN512(_mm256_cvtepi32_ps(HALF(512, x, 0)), _mm256_cvtepi32_ps(HALF(512, x, 1))))
#define _mm512_cvtpd_ps(x)                                                                         \
    ((__m256)JOIN256(_mm256_cvtpd_ps((__m256d)HALF(512, x, 0)),                                    \
                     _mm256_cvtpd_ps((__m256d)HALF(512, x, 1))))
#define _mm512_cvtps_ph(x, mode)                                                                   \
    JOIN256(_mm256_cvtps_ph((__m256)HALF(512, x, 0), mode),                                        \
            _mm256_cvtps_ph((__m256)HALF(512, x, 1), mode))
#define _mm512_cvtepi32_epi16(x) ((__m256i) __builtin_convertvector((wide_t)(x), narrow_t))
#endif

#define smd_kernel_avx512 kernel_avx512_emulated
#include "kernel/avx512.c" // NOLINT(bugprone-suspicious-include): the point is that very source
