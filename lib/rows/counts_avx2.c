/* Drawing is limited by multiplications, and counting by cache misses, so this file overlaps them.
 * Philox runs in the vector units. Between its rounds, the integer units prefetch and count earlier
 * draws. A count takes four bits, so that more counts stay in the cache. Random123 has no vector
 * Philox; the tests compare this one with its scalar one. */
#include "rows/counts_avx2.h"

#include "base/wait.h"
#include "rows/bag.h"

#ifdef __x86_64__
#include <immintrin.h>

#define TARGET __attribute__((target("avx2")))
#define INLINE TARGET __attribute__((always_inline)) static inline

enum {
    ROUNDS = 10,
    SETS = 2,              /* of four counters; with one set, each round would wait for the last */
    STRIDE = SETS * 4 * 4, /* draws in one turn of the loop */
    RING = 4 * STRIDE,     /* draws that wait to be counted */
    DRAWS_BETWEEN_REPORTS = 1 << 22
};

typedef uint64_t lanes_t __attribute__((vector_size(32)));

INLINE lanes_t spread(uint64_t value)
{
    return (lanes_t){value, value, value, value};
}

/* The products of the lower halves. */
INLINE lanes_t times(lanes_t a, uint64_t b)
{
    return (lanes_t)_mm256_mul_epu32((__m256i)a, (__m256i)spread(b));
}

/* The lower halves of one, and the upper halves of the other. */
INLINE lanes_t join(lanes_t lower, lanes_t upper)
{
    return (lanes_t)_mm256_blend_epi32((__m256i)lower, (__m256i)upper, 0xaa);
}

INLINE lanes_t multiply_wide(lanes_t a, uint64_t b, lanes_t *low)
{
    lanes_t upper = (lanes_t)_mm256_shuffle_epi32((__m256i)a, 0xb1), bottom = times(a, b);
    lanes_t cross = times(a, b >> 32) + (bottom >> 32);
    lanes_t middle = times(upper, b) + join(cross, spread(0));

    *low = join(bottom, middle << 32);
    return times(upper, b >> 32) + (cross >> 32) + (middle >> 32);
}

INLINE void philox_round(lanes_t state[4], const lanes_t key[2])
{
    lanes_t low0, high0 = multiply_wide(state[0], PHILOX_M4x64_0, &low0);
    lanes_t low2, high2 = multiply_wide(state[2], PHILOX_M4x64_1, &low2);

    state[0] = high2 ^ (state[1] ^ key[0]);
    state[2] = high0 ^ (state[3] ^ key[1]);
    state[1] = low2;
    state[3] = low0;
    /* Keeps the compiler from moving the counting out from between the rounds. */
    __asm__ volatile("" : "+x"(state[0]), "+x"(state[2]) : : "memory");
}

/* smd_below(), for a limit of 32 bits. */
INLINE lanes_t below(lanes_t words, uint64_t limit)
{
    return (times(words >> 32, limit) + (times(words, limit) >> 32)) >> 32;
}

INLINE void add_one(uint8_t *nibbles, uint64_t row)
{
    nibbles[row / 2] += 1 + 15 * (row % 2);
}

/* Counts the rows in `due`, and replaces them with the draws from `first` on, in another order. */
INLINE void turn(const lanes_t *keys, uint64_t limit, uint64_t first, uint64_t *due,
                 const uint64_t *coming, uint8_t *nibbles)
{
    lanes_t state[SETS][4] = {0};
    size_t next = 0;

#pragma GCC unroll 2
    for (size_t set = 0; set < SETS; set++)
        state[set][0] = (lanes_t){1, 2, 3, 4} + (first / 4 + 4 * set);
#pragma GCC unroll 20
    for (size_t i = 0; i < ROUNDS * SETS; i++) {
        philox_round(state[i % SETS], &keys[i / SETS * 2]);
        if (i / SETS < 2) /* these rounds are short, since most of the counter is zero */
            continue;
        __builtin_prefetch(&nibbles[coming[next] / 2]);
        add_one(nibbles, due[next++]);
        __builtin_prefetch(&nibbles[coming[next] / 2]);
        add_one(nibbles, due[next++]);
    }
#pragma GCC unroll 8
    for (size_t i = 0; i < SETS * 4; i++)
        _mm256_storeu_si256((__m256i *)due + i, (__m256i)below(state[i / 4][i % 4], limit));
}

TARGET static shmds_status_t draw(const shmds_rows_t *bag, uint64_t count,
                                  const shmds_progress_t *progress, uint8_t *nibbles)
{
    uint64_t ring[RING], limit = bag->dataset_count;
    lanes_t keys[2 * ROUNDS];

    for (size_t round = 0; round < ROUNDS; round++) {
        keys[2 * round] = spread(bag->random.stream.seed + round * PHILOX_W64_0);
        keys[2 * round + 1] = spread(bag->random.stream.member + round * PHILOX_W64_1);
    }
    smd_bag_fill(bag, 0, RING, ring);
    for (uint64_t at = RING; at < count; at += STRIDE) {
        if (at % DRAWS_BETWEEN_REPORTS == RING)
            SMD_TRY(smd_report(progress, "selecting", at, bag->count));
        turn(keys, limit, at, &ring[at % RING], &ring[(at - STRIDE) % RING], nibbles);
    }
    for (size_t i = 0; i < RING; i++)
        add_one(nibbles, ring[i]);
    return SHMDS_OK;
}

/* Spreads the nibbles in the second half of `counts` over the whole, and gives their sum. */
TARGET static uint64_t unpack(uint8_t *counts, uint64_t count)
{
    const uint8_t *nibbles = counts + count / 2;
    lanes_t sums = {0};
    uint64_t row = 0;

    for (; row + sizeof sums <= count; row += sizeof sums) {
        __m256i pairs = _mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i *)&nibbles[row / 2]));
        __m256i bytes = (pairs | _mm256_slli_epi16(pairs, 4)) & _mm256_set1_epi8(0x0f);

        _mm256_storeu_si256((__m256i *)&counts[row], bytes);
        sums += (lanes_t)_mm256_sad_epu8(bytes, _mm256_setzero_si256());
    }
    for (; row < count; row++) {
        counts[row] = nibbles[row / 2] >> 4 * (row % 2) & 0x0f;
        sums[0] += counts[row];
    }
    return sums[0] + sums[1] + sums[2] + sums[3];
}

/* With two draws for each row, one count in two billion passes the limit. */
static bool is_suitable(const shmds_rows_t *rows)
{
    return smd_rows_is_plain_bag(rows) && rows->parent->step == SMD_STEP_ROOT &&
           rows->dataset_count <= UINT32_MAX && rows->count >= RING &&
           rows->count <= 2 * rows->dataset_count && __builtin_cpu_supports("avx2");
}

shmds_status_t smd_counts_avx2(const shmds_rows_t *rows, const shmds_progress_t *progress,
                               uint8_t *counts, uint64_t *done)
{
    uint64_t count = rows->count - rows->count % STRIDE, half = rows->dataset_count / 2;

    *done = 0;
    if (!is_suitable(rows))
        return SHMDS_OK;
    memset(counts + half, 0, rows->dataset_count - half);
    SMD_TRY(draw(rows, count, progress, counts + half));
    if (unpack(counts, rows->dataset_count) == count) /* an overflow lowers the sum */
        *done = count;
    return SHMDS_OK;
}

#else

shmds_status_t smd_counts_avx2(const shmds_rows_t *rows, const shmds_progress_t *progress,
                               uint8_t *counts, uint64_t *done)
{
    (void)rows, (void)progress, (void)counts;
    *done = 0;
    return SHMDS_OK;
}

#endif
