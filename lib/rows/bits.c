#include "rows/bits.h"

#include "base/error.h"
#include "base/text.h"
#include "rows/numbers.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    LINE_WORDS = 8,
    HINT_SPACING = 1024
};

#define EACH_BYTE UINT64_C(0x0101010101010101)

static uint64_t line_count(const smd_bits_t *bits)
{
    return smd_bits_word_count(bits->range.count) / LINE_WORDS + 1;
}

shmds_status_t smd_bits_init(smd_bits_t *bits, shmds_range_t range)
{
    *bits = (smd_bits_t){.range = range};
    bits->words = calloc(line_count(bits), LINE_WORDS * sizeof *bits->words);
    if (bits->words == NULL)
        return smd_fail(SHMDS_E_NO_MEMORY,
                        "out of memory for a bit for each of %" PRIu64 " rows (%s); free some, or "
                        "select from fewer rows",
                        range.count, SMD_SIZE(range.count / 8));
    return SHMDS_OK;
}

void smd_bits_free(smd_bits_t *bits)
{
    free(bits->words);
    free(bits->before);
    free(bits->hints);
    *bits = (smd_bits_t){0};
}

shmds_status_t smd_bits_complement(const smd_bits_t *bits, smd_bits_t *out)
{
    uint64_t whole = bits->range.count / 64;

    SMD_TRY(smd_bits_init(out, bits->range));
    for (uint64_t i = 0; i < whole; i++)
        out->words[i] = ~bits->words[i];
    out->words[whole] = ~bits->words[whole] & ((UINT64_C(1) << bits->range.count % 64) - 1);
    return SHMDS_OK;
}

/* Byte i of the result counts the ones in bytes 0 to i. */
static inline uint64_t running_ones(uint64_t word)
{
    word -= word >> 1 & 0x55 * EACH_BYTE;
    word = (word & 0x33 * EACH_BYTE) + (word >> 2 & 0x33 * EACH_BYTE);
    return ((word + (word >> 4)) & 0x0f * EACH_BYTE) * EACH_BYTE;
}

/* The builtin would be a library call on baseline x86-64. */
static inline uint64_t ones(uint64_t word)
{
    return running_ones(word) >> 56;
}

static shmds_status_t add_hints(smd_bits_t *bits)
{
    uint64_t lines = line_count(bits), count = bits->members / HINT_SPACING + 2, line = 0;

    bits->hints = malloc(count * sizeof *bits->hints);
    if (bits->hints == NULL)
        return smd_fail_memory("a filter's index");
    for (uint64_t i = 0; i < count; i++) {
        while (line + 1 < lines && bits->before[line + 1] <= i * HINT_SPACING)
            line++;
        bits->hints[i] = line;
    }
    return SHMDS_OK;
}

shmds_status_t smd_bits_index(smd_bits_t *bits)
{
    uint64_t lines = line_count(bits);

    bits->before = calloc(lines, sizeof *bits->before);
    if (bits->before == NULL)
        return smd_fail_memory("a filter's index");
    for (uint64_t line = 0; line < lines; line++) {
        bits->before[line] = bits->members;
        for (unsigned i = 0; i < LINE_WORDS; i++)
            bits->members += ones(bits->words[line * LINE_WORDS + i]);
    }
    return add_hints(bits);
}

static inline uint64_t select_in_word(uint64_t word, uint64_t rank)
{
    uint64_t running = running_ones(word);
    /* A byte's top bit survives the subtraction if its running count exceeds the rank. */
    uint64_t beyond = ((running | 0x80 * EACH_BYTE) - (rank + 1) * EACH_BYTE) & 0x80 * EACH_BYTE;
    unsigned shift = __builtin_ctzll(beyond) - 7;

    word >>= shift;
    for (rank -= running << 8 >> shift & 0xff; rank > 0; rank--)
        word &= word - 1;
    return shift + __builtin_ctzll(word);
}

static inline uint64_t line_of(const smd_bits_t *bits, uint64_t rank)
{
    const uint64_t *hint = &bits->hints[rank / HINT_SPACING];

    return hint[0] + smd_last_at_most(bits->before + hint[0], hint[1] - hint[0] + 1, rank);
}

/* Selecting branches unpredictably, so by itself it would wait for one cache miss at a time. */
static void prefetch_lines(const smd_bits_t *bits, const uint64_t *ranks, size_t count)
{
    for (size_t i = 1; i < count; i++)
        __builtin_prefetch(&bits->before[bits->hints[ranks[i] / HINT_SPACING] + 1]);
    for (size_t i = 1; i < count; i++) {
        const uint64_t *line = &bits->words[line_of(bits, ranks[i]) * LINE_WORDS];

        __builtin_prefetch(line);
        __builtin_prefetch(line + LINE_WORDS - 1);
    }
}

static inline uint64_t select_one(const smd_bits_t *bits, uint64_t rank)
{
    uint64_t line = line_of(bits, rank), at = line * LINE_WORDS;

    for (rank -= bits->before[line]; rank >= ones(bits->words[at]); at++)
        rank -= ones(bits->words[at]);
    return at * 64 + select_in_word(bits->words[at], rank);
}

void smd_bits_select(const smd_bits_t *bits, uint64_t *ranks, size_t count)
{
    uint64_t next_rank = 0, base = 0, rest = 0; /* the last member's word, above that member */

    if (count > 1 && ranks[count - 1] - ranks[0] != count - 1)
        prefetch_lines(bits, ranks, count);
    for (size_t i = 0; i < count; i++) {
        if (ranks[i] != next_rank || rest == 0) {
            uint64_t member = select_one(bits, ranks[i]);

            base = member - member % 64;
            rest = bits->words[member / 64] & UINT64_MAX << member % 64;
        }
        next_rank = ranks[i] + 1;
        ranks[i] = base + __builtin_ctzll(rest);
        rest &= rest - 1;
    }
}
