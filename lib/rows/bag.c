#include "rows/bag.h"

#include "rows/lookup.h"

static void map_plain(const shmds_rows_t *bag, uint64_t *draws, size_t count)
{
    smd_words_t words = smd_words(bag->random.stream);

    for (size_t i = 0; i < count; i++)
        draws[i] = smd_below(smd_word(&words, draws[i]), bag->parent->count);
}

static void map_blocks(const shmds_rows_t *bag, uint64_t *draws, size_t count)
{
    smd_words_t words = smd_words(bag->random.stream);
    uint64_t block = bag->random.block, starts = bag->parent->count - block + 1;

    for (size_t i = 0; i < count; i++)
        draws[i] = smd_below(smd_word(&words, draws[i] / block), starts) + draws[i] % block;
}

/* Spreading the draws evenly over the slots gives each stratum its share. They are permuted first,
 * or a batch would hold one stratum only. */
static void find_slots(const shmds_rows_t *bag, const uint64_t *draws, size_t count, uint64_t *out)
{
    uint64_t slots = bag->parent->count;

    memcpy(out, draws, count * sizeof *out);
    smd_permute(&bag->random.order, out, count);
    if (slots != bag->count)
        for (size_t i = 0; i < count; i++)
            out[i] = (uint64_t)(((__uint128_t)out[i] * slots + slots / 2) / bag->count);
}

static void map_with_table(const shmds_rows_t *bag, uint64_t *draws, size_t count)
{
    smd_words_t words = smd_words(bag->random.stream);
    const smd_bag_table_t *table = bag->random.table;
    uint64_t slots[SMD_ROWS_BLOCK];

    if (table->strata > 1)
        find_slots(bag, draws, count, slots);
    else
        memset(slots, 0, count * sizeof *slots);
    for (size_t i = 0; i < count; i++)
        draws[i] = smd_word(&words, draws[i]);
    smd_bag_table_draw(table, slots, draws, count);
}

void smd_bag_map(const shmds_rows_t *bag, uint64_t *positions, size_t count)
{
    if (bag->random.table != NULL)
        map_with_table(bag, positions, count);
    else if (bag->random.block > 1)
        map_blocks(bag, positions, count);
    else
        map_plain(bag, positions, count);
}

__attribute__((flatten)) static void fill_quads(smd_random_stream_t stream, uint64_t limit,
                                                uint64_t first, size_t quads, uint64_t *out)
{
    for (size_t quad = 0; quad < quads; quad++) {
        philox4x64_ctr_t words = smd_random_stream_quad(stream, first + quad);

#pragma GCC unroll 4
        for (size_t i = 0; i < 4; i++)
            out[4 * quad + i] = smd_below(words.v[i], limit);
    }
}

void smd_bag_fill(const shmds_rows_t *bag, uint64_t first, size_t count, uint64_t *out)
{
    size_t done = smd_rows_is_plain_bag(bag) && first % 4 == 0 ? count - count % 4 : 0;

    fill_quads(bag->random.stream, bag->parent->count, first / 4, done / 4, out);
    for (size_t i = done; i < count; i++)
        out[i] = first + i;
    smd_bag_map(bag, out + done, count - done);
}
