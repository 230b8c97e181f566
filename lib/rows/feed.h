/* Selections that depend on the rows' values, which reach them through a callback. */
#ifndef SMD_ROWS_FEED_H
#define SMD_ROWS_FEED_H

#include <shmds.h>

/* The most rows that are computed, or fed, at a time. */
#define SMD_ROWS_BLOCK 1024

/* Gives a word for each row. A selection goes through a feed once, from first to last.
 *
 * - A feed of *labels* numbers the different values from 0, as it meets them.
 * - A feed of *weights* gives the bits of a finite double whose sign bit is clear.
 * - A feed of *times* is asked for ascending rows, and gives an smd_time_t. */
typedef struct {
    shmds_status_t (*read)(void *context, const uint64_t *rows, size_t count, uint64_t *out);
    void *context;
} smd_feed_t;

typedef enum {
    SMD_TIME_MISSING,
    SMD_TIME_JUMPS,
    SMD_TIME_FOLLOWS /* one step after that of the row that was fed before it */
} smd_time_t;

/* The positions of `from` for whose rows `keep` gives anything but 0. */
shmds_status_t smd_rows_filter(shmds_rows_t *from, const smd_feed_t *keep,
                               const shmds_progress_t *progress, shmds_rows_t **out);

shmds_status_t smd_rows_window_starts(shmds_rows_t *from, const smd_feed_t *times, uint64_t length,
                                      const shmds_progress_t *progress, shmds_rows_t **out);

/* In these two, a feed that is not wanted is NULL. */

typedef struct {
    uint64_t seed, member, size, block;
    const smd_feed_t *strata, *weights;
    const shmds_progress_t *progress;
} smd_bag_plan_t;

shmds_status_t smd_rows_bootstrap(shmds_rows_t *from, const smd_bag_plan_t *plan,
                                  shmds_rows_t **out);

typedef struct {
    uint64_t fold, of, seed;
    bool shuffle;
    const smd_feed_t *strata, *groups;
    const shmds_progress_t *progress;
} smd_fold_plan_t;

shmds_status_t smd_rows_fold(shmds_rows_t *from, const smd_fold_plan_t *plan, shmds_rows_t **train,
                             shmds_rows_t **test);

#endif
