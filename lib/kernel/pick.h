/* Copying some features of runs. */
#ifndef SMD_KERNEL_PICK_H
#define SMD_KERNEL_PICK_H

#include "kernel/kernel.h"

/* Of every `extent` elements, those at `indices` are kept. */
typedef struct {
    const uint64_t *indices; /* NULL to keep all */
    size_t count;            /* at least 1 */
    size_t extent;
    bool is_range; /* each index is one more than the one before it */
} smd_features_t;

/* The elements that are kept of one run, whose elements have `size` bytes. */
static inline size_t smd_picked_count(const smd_runs_t *runs, const smd_features_t *features,
                                      size_t size)
{
    size_t stored = runs->size / size;

    return features->indices == NULL ? stored : stored / features->extent * features->count;
}

/* Copies `count` of the kept elements of all runs to `out`, starting with number `first`. Every
 * run must be in range. */
void smd_pick(void *out, const smd_runs_t *runs, const smd_features_t *features, size_t size,
              size_t first, size_t count);

#endif
