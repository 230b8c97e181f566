/* Gathers from ragged columns: one pass over the offsets to measure, and one to copy.
 *
 * Both go a block of rows at a time, so memory does not grow with the gather. The last block is
 * kept, so that a batch, which is one block, asks other hosts for its offsets only once. */
#include "read/gather.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/wait.h"
#include "cluster/fetch.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    BLOCK_ROWS = 16384,
    OFFSETS_AHEAD = 16,
    PAIR_SIZE = 2 * sizeof(uint64_t)
};

/* Both of these leave a row's two offsets in the `begin` and `length` of its span. */
static void read_local_pairs(const smd_gather_t *gather, size_t count)
{
    const smd_read_t *read = &gather->read;
    const uint8_t *offsets = smd_dataset_part(read->dataset, read->column, SMD_OFFSETS);
    const uint64_t *rows = gather->block.rows, first = read->dataset->directory->resident.first;

    for (size_t i = 0; i < count; i++) {
        if (i + OFFSETS_AHEAD < count && smd_read_is_local(read, rows[i + OFFSETS_AHEAD]))
            __builtin_prefetch(offsets + (rows[i + OFFSETS_AHEAD] - first) * sizeof(uint64_t));
        if (smd_read_is_local(read, rows[i]))
            memcpy(&gather->block.spans[i], offsets + (rows[i] - first) * sizeof(uint64_t),
                   PAIR_SIZE);
    }
}

static shmds_status_t start_remote_pairs(const smd_gather_t *gather, size_t count,
                                         smd_fetch_t **fetch)
{
    const smd_read_t *read = &gather->read;
    smd_piece_t *pieces = malloc(count * sizeof *pieces);
    shmds_status_t status = SHMDS_OK;
    size_t remote = 0;

    if (pieces == NULL)
        return smd_fail_memory("a list of remote reads");
    for (size_t i = 0; i < count; i++)
        if (!smd_read_is_local(read, gather->block.rows[i]))
            pieces[remote++] =
                (smd_piece_t){gather->block.rows[i], 0, PAIR_SIZE, &gather->block.spans[i]};
    if (remote > 0)
        status = smd_fetch_pieces(read->dataset, read->column, SMD_OFFSETS, pieces, remote, fetch);
    free(pieces);
    return status;
}

static shmds_status_t fail_damaged(const smd_read_t *read, uint64_t row)
{
    return smd_fail(SHMDS_E_FORMAT,
                    "the offsets of row %" PRIu64 " of column \"%s\" are damaged; remove \"%s\" "
                    "and make it again",
                    row, read->column->name, shmds_name(read->dataset));
}

/* Another host checks a piece against its own number of entries, which is not known here. */
static shmds_status_t pairs_to_spans(const smd_gather_t *gather, size_t count)
{
    const smd_read_t *read = &gather->read;

    for (size_t i = 0; i < count; i++) {
        smd_row_span_t *span = &gather->block.spans[i];
        uint64_t row = gather->block.rows[i], end = span->length;
        uint64_t limit = smd_read_is_local(read, row) ? read->column->resident_entries
                                                      : read->column->info.entries;

        if (span->begin > end || end > limit)
            return fail_damaged(read, row);
        span->length = end - span->begin;
    }
    return SHMDS_OK;
}

/* Makes the block at position `first` the current one. */
static shmds_status_t locate(smd_gather_t *gather, uint64_t first)
{
    const shmds_progress_t *progress = &gather->read.options.progress;
    size_t count = smd_min(gather->count - first, BLOCK_ROWS);
    smd_fetch_t *fetch = NULL;

    if (gather->block.range.count > 0 && gather->block.range.first == first)
        return SHMDS_OK;
    SMD_TRY(smd_gather_numbers(gather, first, count, gather->block.rows));
    if (!smd_dataset_is_whole(gather->read.dataset))
        SMD_TRY(start_remote_pairs(gather, count, &fetch));
    read_local_pairs(gather, count);
    if (fetch != NULL)
        SMD_TRY(smd_fetch_finish(fetch, progress));
    gather->block.range = (shmds_range_t){first, count};
    return pairs_to_spans(gather, count);
}

/* `entries` sticks at its largest value, which no buffer can hold. */
static shmds_status_t measure_block(const smd_gather_t *gather, uint64_t *entries,
                                    uint64_t *longest)
{
    uint64_t width = gather->read.options.width;

    for (size_t i = 0; i < gather->block.range.count; i++) {
        uint64_t length = gather->block.spans[i].length;

        if (width != 0 && length > width)
            return smd_fail(SHMDS_E_RANGE,
                            "row %" PRIu64 " of column \"%s\" has %" PRIu64 " entries, but the "
                            "width is %" PRIu64 "; raise it, or leave it out",
                            gather->block.rows[i], gather->read.column->name, length, width);
        *longest = smd_max(*longest, length);
        if (!smd_add(*entries, length, entries))
            *entries = UINT64_MAX;
    }
    return SHMDS_OK;
}

shmds_status_t smd_ragged_measure(smd_gather_t *gather)
{
    smd_read_t *read = &gather->read;
    size_t room = smd_min(gather->count, BLOCK_ROWS) + 1;
    uint64_t entries = 0, longest = read->options.width;

    gather->block.range = (shmds_range_t){0};
    gather->block.rows = malloc(room * sizeof *gather->block.rows);
    gather->block.spans = malloc(room * sizeof *gather->block.spans);
    if (gather->block.rows == NULL || gather->block.spans == NULL)
        return smd_fail_memory("a block of ragged rows");
    for (uint64_t at = 0; at < gather->count; at += BLOCK_ROWS) {
        if (at > 0)
            SMD_TRY(smd_report(&read->options.progress, "measuring", at, gather->count));
        SMD_TRY(locate(gather, at));
        SMD_TRY(measure_block(gather, &entries, &longest));
    }
    if (read->options.pad != NULL) {
        read->extent.width = longest;
        if (!smd_multiply(gather->count, longest, &entries))
            entries = UINT64_MAX;
    }
    return smd_read_measure(read, entries, read->column->info.row_elements);
}

/* Gives the block's rows their places, from `*place` on, and one more place to mark their end. */
static shmds_status_t place_block(const smd_gather_t *gather, uint64_t *place)
{
    const smd_read_t *read = &gather->read;
    shmds_range_t range = gather->block.range;

    for (size_t i = 0; i < range.count; i++) {
        smd_row_span_t *span = &gather->block.spans[i];
        uint64_t taken = read->options.pad != NULL ? read->extent.width : span->length;

        /* The offsets were read again, and may have been overwritten since they were measured. */
        if (span->length > taken || !smd_within(*place, taken, read->extent.entries))
            return fail_damaged(read, gather->block.rows[i]);
        span->place = *place;
        *place += taken;
        if (read->options.offsets != NULL)
            read->options.offsets[range.first + i + 1] = *place;
        if (read->options.lengths != NULL)
            read->options.lengths[range.first + i] = span->length;
    }
    gather->block.spans[range.count].place = *place;
    return SHMDS_OK;
}

static void pad_row(const smd_read_t *read, const smd_row_span_t *span)
{
    size_t size = read->extent.element_size, entry = read->column->info.row_elements;
    size_t first = (span->place + span->length) * entry;
    size_t count = (read->extent.width - span->length) * entry;

    if (count == 0)
        return;
    smd_fill(read->out + first * size, NULL, count, read->options.pad, size);
    if (read->options.mask != NULL)
        memset(read->options.mask + first, 1, count);
}

static shmds_status_t ragged_step(const void *context, uint64_t first, size_t count,
                                  const shmds_progress_t *progress)
{
    const smd_gather_t *gather = context;
    const smd_read_t *read = &gather->read;
    const smd_row_span_t *spans = gather->block.spans + first;
    const uint64_t *rows = gather->block.rows + first, entry = read->column->info.row_elements;
    smd_traffic_t traffic = {.rows = count};

    for (size_t i = 0; i < count; i++) {
        bool remote = !smd_read_is_local(read, rows[i]);

        traffic.elements += spans[i].length * entry;
        traffic.remote_rows += remote;
        traffic.remote_elements += remote ? spans[i].length * entry : 0;
    }
    smd_delivery_t delivery = {.kind = SMD_SPANS,
                               .index = rows,
                               .count = count,
                               .spans = spans,
                               .remote = traffic.remote_elements > 0,
                               .first = spans[0].place * entry,
                               .elements = (spans[count].place - spans[0].place) * entry};
    SMD_TRY(smd_deliver(read, &delivery, progress));
    for (size_t i = 0; i < count && read->options.pad != NULL; i++)
        pad_row(read, &spans[i]);
    smd_read_count(read, traffic);
    return SHMDS_OK;
}

/* Steps count within a block; the caller wants to hear of the whole gather. */
static bool report_overall(void *context, const char *stage, uint64_t done, uint64_t total)
{
    const smd_gather_t *gather = context;
    const shmds_progress_t *progress = &gather->read.options.progress;

    (void)total;
    done = gather->block.range.first + smd_min(done, gather->block.range.count);
    return progress->report(progress->context, stage, done, gather->count);
}

shmds_status_t smd_ragged_deliver(smd_gather_t *gather)
{
    smd_read_t steps = gather->read;
    uint64_t place = 0;

    if (steps.options.progress.report != NULL)
        steps.options.progress = (shmds_progress_t){report_overall, gather};
    if (steps.options.offsets != NULL)
        steps.options.offsets[0] = 0;
    for (uint64_t at = 0; at < gather->count; at += BLOCK_ROWS) {
        uint64_t before = place, count = smd_min(gather->count - at, BLOCK_ROWS);

        if (at > 0)
            SMD_TRY(smd_report(&gather->read.options.progress, "gathering", at, gather->count));
        SMD_TRY(locate(gather, at));
        SMD_TRY(place_block(gather, &place));
        uint64_t average = (place - before) * steps.column->info.row_elements / count;
        SMD_TRY(smd_run_steps(&steps, count, average, ragged_step, gather));
    }
    return SHMDS_OK;
}
