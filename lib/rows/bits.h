/* A set of numbers from one range, at a bit each. */
#ifndef SMD_ROWS_BITS_H
#define SMD_ROWS_BITS_H

#include <shmds.h>

typedef struct {
    shmds_range_t range;
    uint64_t *words;

    /* From smd_bits_index(), for finding a member by its rank. */
    uint64_t members;
    uint64_t *before; /* the members before each line of 512 bits */
    uint64_t *hints;  /* the line of every 1024th member, and then the last line */
} smd_bits_t;

/* The empty set. */
shmds_status_t smd_bits_init(smd_bits_t *bits, shmds_range_t range);
/* Also takes a zeroed struct. */
void smd_bits_free(smd_bits_t *bits);

/* Makes `out` the set of the range's other numbers. */
shmds_status_t smd_bits_complement(const smd_bits_t *bits, smd_bits_t *out);

/* Ends the changes to the set, and makes smd_bits_select() possible. */
shmds_status_t smd_bits_index(smd_bits_t *bits);

/* Replaces each rank, which must be less than `members`, with that member's offset in the range. */
void smd_bits_select(const smd_bits_t *bits, uint64_t *ranks, size_t count);

static inline uint64_t smd_bits_word_count(uint64_t bit_count)
{
    return (bit_count + 63) / 64;
}

/* In these three, `number` must lie in the range. */

static inline bool smd_bits_has(const smd_bits_t *bits, uint64_t number)
{
    uint64_t at = number - bits->range.first;

    return bits->words[at / 64] >> (at % 64) & 1;
}

static inline void smd_bits_add_if(smd_bits_t *bits, uint64_t number, bool condition)
{
    uint64_t at = number - bits->range.first;

    bits->words[at / 64] |= (uint64_t)condition << (at % 64);
}

static inline void smd_bits_remove(smd_bits_t *bits, uint64_t number)
{
    uint64_t at = number - bits->range.first;

    bits->words[at / 64] &= ~(UINT64_C(1) << (at % 64));
}

#endif
