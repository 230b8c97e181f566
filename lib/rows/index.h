/* The strata and weights of a selection, shared by all bags that are drawn with them.
 *
 * The selection's positions are laid out in *slots*, stratum after stratum. */
#ifndef SMD_ROWS_INDEX_H
#define SMD_ROWS_INDEX_H

#include "rows/feed.h"
#include "rows/numbers.h"

#include <stdatomic.h>

typedef struct {
    atomic_size_t references;
    uint64_t strata;
    uint64_t *starts;        /* each stratum's first slot, and then the number of slots */
    smd_numbers_t positions; /* of each slot; no bytes if there is one stratum */
    uint64_t *sums;          /* the stratum's weights up to and with each slot; NULL if equal */
} smd_index_t;

/* An index without any arrays. It frees those that it is given. */
shmds_status_t smd_index_new(smd_index_t **out);
smd_index_t *smd_index_retain(smd_index_t *index);
void smd_index_release(smd_index_t *index);

/* Reads the plan's feeds. `rows` must not be empty. */
shmds_status_t smd_index_build(const shmds_rows_t *rows, const smd_bag_plan_t *plan,
                               smd_index_t **out);

/* Replaces each random word with the position that it draws from the stratum of its slot. */
void smd_index_draw(const smd_index_t *index, const uint64_t *slots, uint64_t *words, size_t count);

#endif
