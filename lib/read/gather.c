#include "read/gather.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/wait.h"
#include "kernel/kernel.h"
#include "rows/rows.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    CHECKED_AT_ONCE = 1024,
    CHECKED_PER_REPORT = 1 << 22
};

static shmds_status_t check_rows(const smd_read_t *read, const uint64_t *rows, size_t count,
                                 uint64_t position)
{
    uint64_t limit = read->dataset->directory->rows;
    size_t i = smd_first_not_below(rows, count, limit);

    if (i < count)
        return smd_fail(SHMDS_E_RANGE,
                        "row %" PRIu64 ", at position %" PRIu64 ", is out of range: \"%s\" has "
                        "%" PRIu64 " rows, counted from 0",
                        rows[i], position + i, shmds_name(read->dataset), limit);
    return SHMDS_OK;
}

shmds_status_t smd_gather_numbers(const smd_gather_t *gather, uint64_t first, size_t count,
                                  uint64_t *out)
{
    if (gather->selection != NULL)
        SMD_TRY(shmds_rows_at(gather->selection, first, count, out));
    else
        memcpy(out, gather->rows + first, count * sizeof *out);
    return check_rows(&gather->read, out, count, first);
}

/* Only a selection that was made for a larger dataset needs to be looked at row by row. */
static shmds_status_t check_selection(const smd_gather_t *gather)
{
    shmds_range_t bounds = smd_rows_bounds(gather->selection);
    uint64_t rows[CHECKED_AT_ONCE];

    if (smd_within(bounds.first, bounds.count, gather->read.dataset->directory->rows))
        return SHMDS_OK;
    for (uint64_t at = 0; at < gather->count; at += CHECKED_AT_ONCE) {
        if (at > 0 && at % CHECKED_PER_REPORT == 0)
            SMD_TRY(smd_report(&gather->read.options.progress, "checking", at, gather->count));
        SMD_TRY(smd_gather_numbers(gather, at, smd_min(gather->count - at, CHECKED_AT_ONCE), rows));
    }
    return SHMDS_OK;
}

shmds_status_t smd_gather_measure(smd_gather_t *gather)
{
    smd_read_t *read = &gather->read;

    if (read->column->info.ragged)
        return smd_ragged_measure(gather);
    SMD_TRY(smd_read_measure(read, gather->count, read->column->info.row_elements));
    if (gather->selection != NULL)
        return check_selection(gather);
    return check_rows(read, gather->rows, gather->count, 0);
}

static shmds_status_t deliver_rows(const smd_read_t *read, const uint64_t *rows, uint64_t first,
                                   size_t count, const shmds_progress_t *progress)
{
    uint64_t row_elements = read->column->info.row_elements;
    size_t remote = 0;

    if (!smd_dataset_is_whole(read->dataset))
        for (size_t i = 0; i < count; i++)
            remote += !smd_read_is_local(read, rows[i]);
    smd_delivery_t delivery = {.kind = SMD_WHOLE_ROWS,
                               .index = rows,
                               .count = count,
                               .remote = remote > 0,
                               .first = first * row_elements,
                               .elements = count * row_elements};
    SMD_TRY(smd_deliver(read, &delivery, progress));
    smd_read_count(read, (smd_traffic_t){count, delivery.elements, remote, remote * row_elements});
    return SHMDS_OK;
}

static shmds_status_t gather_step(const void *context, uint64_t first, size_t count,
                                  const shmds_progress_t *progress)
{
    const smd_gather_t *gather = context;

    if (gather->selection == NULL)
        return deliver_rows(&gather->read, gather->rows + first, first, count, progress);

    uint64_t *rows = malloc(count * sizeof *rows);
    if (rows == NULL)
        return smd_fail_memory("a block of row numbers");
    shmds_status_t status = shmds_rows_at(gather->selection, first, count, rows);
    if (status == SHMDS_OK)
        status = deliver_rows(&gather->read, rows, first, count, progress);
    free(rows);
    return status;
}

shmds_status_t smd_gather_into(smd_gather_t *gather, void *out, size_t out_size)
{
    smd_read_t *read = &gather->read;

    SMD_TRY(smd_read_into(read, gather->count, out, out_size));
    if (read->column->info.ragged)
        return smd_ragged_deliver(gather);
    return smd_run_steps(read, gather->count, read->column->info.row_elements, gather_step, gather);
}

void smd_gather_end(smd_gather_t *gather)
{
    free(gather->block.rows);
    free(gather->block.spans);
}

shmds_status_t smd_gather_run(smd_gather_t *gather, void *out, size_t out_size)
{
    shmds_status_t status = smd_gather_measure(gather);

    if (status == SHMDS_OK)
        status = smd_gather_into(gather, out, out_size);
    smd_gather_end(gather);
    return status;
}

static shmds_status_t give_extent(smd_gather_t *gather, shmds_extent_t *out)
{
    shmds_status_t status = smd_gather_measure(gather);

    if (status == SHMDS_OK)
        *out = gather->read.extent;
    smd_gather_end(gather);
    return status;
}

shmds_status_t shmds_gather(shmds_dataset_t *dataset, const char *column, const uint64_t *rows,
                            size_t count, void *out, size_t out_size,
                            const shmds_gather_options_t *options)
{
    smd_gather_t gather = {.rows = rows, .count = count};

    SMD_REQUIRE(dataset);
    SMD_REQUIRE(column);
    if (count > 0)
        SMD_REQUIRE(rows);
    SMD_TRY(smd_read_open(&gather.read, dataset, column, options));
    return smd_gather_run(&gather, out, out_size);
}

shmds_status_t shmds_gather_size(shmds_dataset_t *dataset, const char *column, const uint64_t *rows,
                                 size_t count, const shmds_gather_options_t *options,
                                 shmds_extent_t *out)
{
    smd_gather_t gather = {.rows = rows, .count = count};

    SMD_REQUIRE(dataset);
    SMD_REQUIRE(column);
    SMD_REQUIRE(out);
    if (count > 0)
        SMD_REQUIRE(rows);
    SMD_TRY(smd_read_open(&gather.read, dataset, column, options));
    return give_extent(&gather, out);
}

shmds_status_t shmds_gather_rows(shmds_dataset_t *dataset, const char *column,
                                 const shmds_rows_t *rows, void *out, size_t out_size,
                                 const shmds_gather_options_t *options)
{
    SMD_REQUIRE(dataset);
    SMD_REQUIRE(column);
    SMD_REQUIRE(rows);
    smd_gather_t gather = {.selection = rows, .count = shmds_rows_count(rows)};
    SMD_TRY(smd_read_open(&gather.read, dataset, column, options));
    return smd_gather_run(&gather, out, out_size);
}

shmds_status_t shmds_gather_rows_size(shmds_dataset_t *dataset, const char *column,
                                      const shmds_rows_t *rows,
                                      const shmds_gather_options_t *options, shmds_extent_t *out)
{
    SMD_REQUIRE(dataset);
    SMD_REQUIRE(column);
    SMD_REQUIRE(rows);
    SMD_REQUIRE(out);
    smd_gather_t gather = {.selection = rows, .count = shmds_rows_count(rows)};
    SMD_TRY(smd_read_open(&gather.read, dataset, column, options));
    return give_extent(&gather, out);
}
