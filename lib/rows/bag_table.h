/* The strata and weights of a selection, shared by all bags that are drawn with them.
 *
 * The selection's positions are laid out in *slots*, stratum after stratum. */
#ifndef SMD_ROWS_BAG_TABLE_H
#define SMD_ROWS_BAG_TABLE_H

#include "rows/numbers.h"

#include <stdatomic.h>

typedef struct {
    atomic_size_t references;
    uint64_t strata;
    uint64_t *starts;        /* each stratum's first slot, and then the number of slots */
    smd_numbers_t positions; /* of each slot; no bytes if there is one stratum */
    uint64_t *sums;          /* running sums of each stratum's weights; NULL without weights */
} smd_bag_table_t;

/* A table without any arrays. It frees those that it is given. */
shmds_status_t smd_bag_table_new(smd_bag_table_t **out);
smd_bag_table_t *smd_bag_table_retain(smd_bag_table_t *table);
void smd_bag_table_release(smd_bag_table_t *table);

static inline uint64_t smd_bag_table_position(const smd_bag_table_t *table, uint64_t slot)
{
    return table->strata == 1 ? slot : smd_numbers_get(&table->positions, slot);
}

/* Replaces each random word with the position that it draws from the stratum of its slot. */
void smd_bag_table_draw(const smd_bag_table_t *table, const uint64_t *slots, uint64_t *words,
                        size_t count);

#endif
