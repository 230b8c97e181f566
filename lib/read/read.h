/* One read of one column: what gathers, windows and batches have in common.
 *
 * A read is opened, which checks its options; measured, which checks its rows and gives `extent`;
 * given its buffers; and then delivered in steps of bounded size. */
#ifndef SMD_READ_READ_H
#define SMD_READ_READ_H

#include "base/parallel.h"
#include "dataset/dataset.h"
#include "kernel/kernel.h"

typedef struct {
    shmds_dataset_t *dataset;
    const smd_column_entry_t *column;
    shmds_gather_options_t options;
    bool converts;
    smd_conversion_t conversion;
    shmds_extent_t extent;
    uint8_t *out;
} smd_read_t;

shmds_status_t smd_read_open(smd_read_t *read, shmds_dataset_t *dataset, const char *column,
                             const shmds_gather_options_t *options);

/* For a read that outlives its call: copies `fill` and `pad` into `*storage`, to be freed. */
shmds_status_t smd_read_detach(smd_read_t *read, void **storage);

/* Sets the extent to `entries` of `elements` each. */
shmds_status_t smd_read_measure(smd_read_t *read, uint64_t entries, uint64_t elements);

/* Checks `out` and the buffers in the options, for a measured read of `count` rows. */
shmds_status_t smd_read_into(smd_read_t *read, size_t count, void *out, size_t out_size);

/* Rows, and their elements, by where they lay. */
typedef struct {
    uint64_t rows, elements;
    uint64_t remote_rows, remote_elements;
} smd_traffic_t;

/* Adds to the handle's statistics. */
void smd_read_count(const smd_read_t *read, smd_traffic_t traffic);

static inline bool smd_read_is_local(const smd_read_t *read, uint64_t row)
{
    return row - read->dataset->directory->resident.first <
           read->dataset->directory->resident.count;
}

/* A ragged row, in entries. */
typedef struct {
    uint64_t begin; /* on its host */
    uint64_t length;
    uint64_t place; /* in the result */
} smd_row_span_t;

/* A delivery of the result, as `count` runs of elements, none of which lies on two hosts. */
typedef struct {
    enum {
        SMD_WHOLE_ROWS, /* `index` has row numbers */
        SMD_LINES,      /* it numbers the column's elements, and each run has `length` of them */
        SMD_SPANS       /* it has the row numbers of `spans` */
    } kind;
    const uint64_t *index;
    size_t count;
    size_t length;
    const smd_row_span_t *spans;
    bool remote;     /* some run may be on another host */
    size_t first;    /* element of the result */
    size_t elements; /* of the result, padding included */
} smd_delivery_t;

/* Writes the values and the mask of a delivery. What lies between spans is left unspecified. */
shmds_status_t smd_deliver(const smd_read_t *read, const smd_delivery_t *delivery,
                           const shmds_progress_t *progress);

/* Does all items, each of about `item_elements`, in steps: on as many threads as the read allows
 * and the work repays. */
shmds_status_t smd_run_steps(const smd_read_t *read, uint64_t items, uint64_t item_elements,
                             smd_loop_fn step, const void *context);

#endif
