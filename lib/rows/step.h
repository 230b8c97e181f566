/* The inside of a selection: a chain of steps that ends in all rows of a dataset.
 *
 * Each step maps its positions to its parent's, and the root's positions are rows. Chains may be
 * millions of steps long, so nothing recurses along them. */
#ifndef SMD_ROWS_STEP_H
#define SMD_ROWS_STEP_H

#include "base/checked.h"
#include "base/error.h"
#include "base/wait.h"
#include "rows/bits.h"
#include "rows/feed.h"
#include "rows/index.h"
#include "rows/permutation.h"
#include "rows/rows.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>

/* Recipes store these values. */
typedef enum {
    SMD_STEP_ROOT = 0,
    SMD_STEP_SLICE = 1,
    SMD_STEP_RUNS = 2,
    SMD_STEP_LIST = 3,
    SMD_STEP_FILTER = 4,
    SMD_STEP_PERMUTED = 5,
    SMD_STEP_BAG = 6
} smd_step_t;

/* `length` positions from `first`, and the rest from `second`. The two runs do not overlap. */
typedef struct {
    uint64_t first, length, second;
} smd_two_runs_t;

struct shmds_rows {
    atomic_size_t references;
    smd_step_t step;
    shmds_rows_t *parent;
    uint64_t count;
    uint64_t dataset_count;

    /* What is known for certain. These allow short cuts, and never change a result. */
    bool ascending; /* strictly */
    bool distinct;
    shmds_range_t bounds; /* unless ascending */

    union {
        struct {
            uint64_t first;
            int64_t step;
        } slice;
        smd_two_runs_t runs;
        smd_numbers_t list;
        smd_bits_t filter;
        struct {
            smd_random_stream_t stream;
            smd_permutation_t order; /* of the parent's positions, or of a stratified bag's draws */
            uint64_t block;          /* of a bag; at least 1 */
            smd_index_t *index;      /* of a bag with strata or weights */
        } random;
    };
};

/* What a step does to the order of its parent's positions. */
typedef enum {
    SMD_KEEPS_ORDER,
    SMD_REORDERS,
    SMD_MAY_REPEAT
} smd_effect_t;

/* A step whose own fields are zero, for the caller to fill. */
shmds_status_t smd_step_new(shmds_rows_t *parent, smd_step_t step, uint64_t count,
                            smd_effect_t effect, shmds_rows_t **out);

/* These check their arguments, so that they also serve to restore a recipe. They take over
 * `positions` and `keep`, even if they fail. */
shmds_status_t smd_step_runs(shmds_rows_t *from, smd_two_runs_t runs, uint64_t count,
                             shmds_rows_t **out);
shmds_status_t smd_step_list(shmds_rows_t *from, smd_numbers_t positions, shmds_rows_t **out);
shmds_status_t smd_step_filter(shmds_rows_t *from, smd_bits_t *keep, shmds_rows_t **out);
shmds_status_t smd_step_permuted(shmds_rows_t *from, uint64_t count, smd_random_stream_t stream,
                                 shmds_rows_t **out);
/* Retains `index`, which may be NULL, and ignores the plan's feeds. */
shmds_status_t smd_step_bag(shmds_rows_t *from, const smd_bag_plan_t *plan, smd_index_t *index,
                            shmds_rows_t **out);

static inline bool smd_rows_is_plain_bag(const shmds_rows_t *rows)
{
    return rows->step == SMD_STEP_BAG && rows->random.index == NULL && rows->random.block == 1;
}

/* Replaces at most SMD_ROWS_BLOCK positions of a bag with its parent's. */
void smd_bag_map(const shmds_rows_t *bag, uint64_t *positions, size_t count);
/* Gives the parent's positions for consecutive ones of a bag, faster. */
void smd_bag_fill(const shmds_rows_t *bag, uint64_t first, size_t count, uint64_t *out);

/* The block of `part` when `count` things are cut into `of`, the first blocks being longer. */
shmds_range_t smd_even_block(uint64_t count, uint64_t part, uint64_t of);

/* SHMDS_E_RANGE unless the selection's dataset has these rows. */
shmds_status_t smd_rows_check_range(const shmds_rows_t *rows, shmds_range_t range);

/* One pass over a selection:
 *
 *     smd_scan_t scan;
 *     for (smd_scan_start(&scan, rows, progress); smd_scan_next(&scan);)
 *         ...
 *     return scan.status;
 *
 * A failure in `status`, from the callback or the loop's body, ends the pass. */
typedef struct {
    const shmds_rows_t *of;
    smd_throttle_t throttle;
    shmds_status_t status;
    uint64_t first; /* the position of rows[0] */
    size_t count;
    uint64_t rows[SMD_ROWS_BLOCK];
} smd_scan_t;

void smd_scan_start(smd_scan_t *scan, const shmds_rows_t *rows, const shmds_progress_t *progress);
bool smd_scan_next(smd_scan_t *scan);
/* As smd_scan_next(), and gives the feed's word for each row. */
bool smd_scan_feed(smd_scan_t *scan, const smd_feed_t *feed, uint64_t *words);

/* Adds the selection's rows to a set whose range holds them. */
shmds_status_t smd_rows_mark(const shmds_rows_t *rows, const shmds_progress_t *progress,
                             smd_bits_t *set);
/* Makes `out` the set of the positions whose rows are in `set`. Free it even after a failure. */
shmds_status_t smd_rows_find(const shmds_rows_t *rows, const smd_bits_t *set,
                             const shmds_progress_t *progress, smd_bits_t *out);
/* The rows in a set, ascending, from the same dataset as `like`. Takes over `set`. */
shmds_status_t smd_rows_of_set(const shmds_rows_t *like, smd_bits_t *set, shmds_rows_t **out);
/* The positions of `from` whose rows are in `set`. */
shmds_status_t smd_rows_in_set(shmds_rows_t *from, const smd_bits_t *set,
                               const shmds_progress_t *progress, shmds_rows_t **out);

#endif
