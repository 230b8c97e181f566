#include "rows/bag_table.h"

#include "base/checked.h"
#include "base/error.h"
#include "rows/random.h"

#include <stdlib.h>

enum {
    DRAWS_AT_ONCE = 128
};

shmds_status_t smd_bag_table_new(smd_bag_table_t **out)
{
    smd_bag_table_t *table = calloc(1, sizeof *table);

    if (table == NULL)
        return smd_fail_memory("the table of a bootstrap");
    atomic_init(&table->references, 1);
    *out = table;
    return SHMDS_OK;
}

smd_bag_table_t *smd_bag_table_retain(smd_bag_table_t *table)
{
    if (table != NULL)
        atomic_fetch_add_explicit(&table->references, 1, memory_order_relaxed);
    return table;
}

void smd_bag_table_release(smd_bag_table_t *table)
{
    if (table == NULL || atomic_fetch_sub(&table->references, 1) != 1)
        return;
    free(table->starts);
    free(table->positions.bytes);
    free(table->sums);
    free(table);
}

/* A search for the first slot whose sum exceeds `target`, among `count` from `first`. */
typedef struct {
    uint64_t first, count, target;
} search_t;

/* All searches advance together, so that their cache misses overlap. */
static void search_together(const uint64_t *sums, search_t *searches, size_t count)
{
    for (bool more = true; more;) {
        more = false;
        for (search_t *search = searches; search < searches + count; search++) {
            uint64_t half = search->count / 2;
            bool beyond = half > 0 && sums[search->first + half - 1] <= search->target;

            search->first += half * beyond;
            search->count -= half;
            __builtin_prefetch(&sums[search->first + (search->count - 1) / 2]);
            more |= search->count > 1;
        }
    }
}

static void draw_together(const smd_bag_table_t *table, const uint64_t *slots, uint64_t *words,
                          size_t count)
{
    search_t searches[DRAWS_AT_ONCE];

    for (size_t i = 0; i < count; i++) {
        const uint64_t *start =
            &table->starts[smd_last_at_most(table->starts, table->strata, slots[i])];
        uint64_t size = start[1] - start[0];

        if (table->sums != NULL)
            searches[i] = (search_t){*start, size, smd_below(words[i], table->sums[start[1] - 1])};
        else
            searches[i].first = *start + smd_below(words[i], size);
    }
    if (table->sums != NULL)
        search_together(table->sums, searches, count);
    for (size_t i = 0; i < count; i++)
        words[i] = smd_bag_table_position(table, searches[i].first);
}

void smd_bag_table_draw(const smd_bag_table_t *table, const uint64_t *slots, uint64_t *words,
                        size_t count)
{
    for (size_t done = 0; done < count; done += DRAWS_AT_ONCE)
        draw_together(table, slots + done, words + done, smd_min(count - done, DRAWS_AT_ONCE));
}
