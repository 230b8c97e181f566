/* Searching one process after another for copies of a dataset. */
#ifndef SMD_AUDIT_SEARCH_H
#define SMD_AUDIT_SEARCH_H

#include "audit/index.h"

#define SMD_DEFAULT_MIN_BYTES ((uint64_t)1 << 20)

typedef struct {
    smd_target_t target;
    uint64_t min_bytes; /* 0 for the default */
    const shmds_progress_t *progress;
    smd_copy_index_t *index; /* made by the first search; free it after the last */
} smd_search_t;

smd_target_t smd_target_of(const shmds_dataset_t *dataset);
/* From an option's value. */
uint64_t smd_min_bytes(uint64_t asked);

shmds_status_t smd_search(smd_search_t *search, pid_t pid, shmds_copies_t **out);

/* Adds the columns that are also in other datasets which the process holds. */
shmds_status_t smd_find_duplicates(const smd_copy_index_t *index, pid_t pid,
                                   shmds_copies_t *copies);

#endif
