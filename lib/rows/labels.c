#include "rows/labels.h"

#include "rows/iter.h"
#include "rows/step.h"

static shmds_status_t store(smd_labels_t *labels, uint64_t first, const uint64_t *words,
                            size_t count)
{
    for (size_t i = 0; i < count; i++)
        labels->count = smd_max(labels->count, words[i] + 1);
    SMD_TRY(smd_numbers_fit(&labels->at, labels->count - 1));
    for (size_t i = 0; i < count; i++)
        smd_numbers_set(&labels->at, first + i, words[i]);
    return SHMDS_OK;
}

static shmds_status_t add_starts(smd_labels_t *labels)
{
    labels->starts = calloc(labels->count + 1, sizeof *labels->starts);
    if (labels->starts == NULL)
        return smd_fail_memory("the sizes of strata or groups");
    for (uint64_t i = 0; i < labels->at.count; i++)
        labels->starts[smd_numbers_get(&labels->at, i) + 1]++;
    for (uint64_t label = 0; label < labels->count; label++)
        labels->starts[label + 1] += labels->starts[label];
    return SHMDS_OK;
}

shmds_status_t smd_labels_read(smd_labels_t *labels, const shmds_rows_t *rows,
                               const smd_row_lookup_t *lookup, const shmds_progress_t *progress)
{
    uint64_t words[SMD_ROWS_BLOCK];
    smd_rows_iter_t iter;

    *labels = (smd_labels_t){0};
    SMD_TRY(smd_numbers_init(&labels->at, rows->count, 0));
    for (smd_rows_iter_start(&iter, rows, progress); smd_rows_iter_look_up(&iter, lookup, words);)
        iter.status = store(labels, iter.first, words, iter.count);
    SMD_TRY(iter.status);
    return add_starts(labels);
}

void smd_labels_free(smd_labels_t *labels)
{
    free(labels->at.bytes);
    free(labels->starts);
}

shmds_status_t smd_labels_sort(const smd_labels_t *labels, smd_numbers_t *out)
{
    uint64_t *placed = calloc(labels->count + 1, sizeof *placed);

    if (placed == NULL)
        return smd_fail_memory("sorting strata or groups");
    shmds_status_t status = smd_numbers_init(out, labels->at.count, labels->at.count);
    for (uint64_t i = 0; i < labels->at.count && status == SHMDS_OK; i++) {
        uint64_t label = smd_numbers_get(&labels->at, i);

        smd_numbers_set(out, labels->starts[label] + placed[label]++, i);
    }
    free(placed);
    return status;
}
