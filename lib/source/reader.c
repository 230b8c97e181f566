#include "source/source.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/wait.h"
#include "source/columns.h"

#include <inttypes.h>
#include <stdlib.h>

struct smd_reader {
    const shmds_source_t *sources;
    smd_stamp_t *stamps;
    size_t source_count;
    smd_columns_t columns;
    uint64_t row_size; /* in all the files together, for progress */
};

/* Walks the sources that are masks, or those that are not. */
static shmds_status_t walk_sources(const smd_reader_t *reader, bool masks, smd_walk_t walk)
{
    shmds_status_t status = SHMDS_OK;

    for (size_t i = 0; i < reader->source_count && status == SHMDS_OK; i++)
        if (reader->sources[i].is_mask == masks)
            status = smd_walk_source(&walk, &reader->sources[i], &reader->stamps[i]);
    smd_walk_end(&walk);
    return status;
}

/* ---- Opening -------------------------------------------------------------------------------- */

static shmds_status_t add_masks(smd_columns_t *columns, const smd_found_t *found)
{
    shmds_column_spec_t *spec;

    for (size_t i = 0; i < found->array->field_count; i++) {
        SMD_TRY(smd_columns_match(columns, found, i, &spec));
        if (spec->masked)
            return smd_fail(SHMDS_E_INVALID, "\"%s\" has a mask already; give only one",
                            spec->name);
        spec->masked = true;
    }
    return SHMDS_OK;
}

static shmds_status_t add_array(void *context, const smd_found_t *found)
{
    smd_reader_t *reader = context;

    SMD_TRY(smd_array_check_size(found->array, found->stream));
    reader->row_size += found->array->row_items * found->array->item_size;
    return found->source->is_mask ? add_masks(&reader->columns, found)
                                  : smd_columns_add(&reader->columns, found);
}

static shmds_status_t read_headers(smd_reader_t *reader)
{
    smd_walk_t walk = {.visit = add_array, .context = reader};

    SMD_TRY(smd_sources_stamp(reader->sources, reader->source_count, &reader->stamps));
    SMD_TRY(walk_sources(reader, false, walk));
    SMD_TRY(smd_columns_index(&reader->columns));
    return walk_sources(reader, true, walk);
}

shmds_status_t smd_reader_open(const shmds_source_t *sources, size_t count, smd_reader_t **out)
{
    smd_reader_t *reader = malloc(sizeof *reader);

    if (reader == NULL)
        return smd_fail_memory("a reader");
    *reader = (smd_reader_t){.sources = sources, .source_count = count};
    shmds_status_t status = read_headers(reader);
    if (status == SHMDS_OK)
        *out = reader;
    else
        smd_reader_close(reader);
    return status;
}

void smd_reader_close(smd_reader_t *reader)
{
    if (reader == NULL)
        return;
    smd_columns_free(&reader->columns);
    free(reader->stamps);
    free(reader);
}

uint64_t smd_reader_rows(const smd_reader_t *reader)
{
    return reader->columns.rows;
}

const shmds_column_spec_t *smd_reader_columns(const smd_reader_t *reader, size_t *count)
{
    *count = reader->columns.count;
    return reader->columns.specs;
}

/* ---- Filling -------------------------------------------------------------------------------- */

typedef struct {
    const smd_columns_t *columns;
    shmds_range_t rows;
    const shmds_buffers_t *buffers;
    smd_meter_t meter;
} fill_t;

/* The header was parsed afresh, so each field is matched afresh: whatever has happened to the
 * file, nothing is written outside a buffer. */
static shmds_status_t find_target(const fill_t *fill, const smd_found_t *found, size_t field,
                                  uint8_t **out)
{
    shmds_column_spec_t *spec;

    SMD_TRY(smd_columns_match(fill->columns, found, field, &spec));
    if (found->source->is_mask && !spec->masked)
        return smd_fail(SHMDS_E_CONFLICT, "it changed while it was being loaded; load it again");
    const shmds_buffers_t *buffers = &fill->buffers[spec - fill->columns->specs];
    *out = found->source->is_mask ? buffers->mask : buffers->data;
    return SHMDS_OK;
}

static shmds_status_t fill_targets(fill_t *fill, const smd_found_t *found, uint8_t **targets)
{
    const smd_array_t *array = found->array;
    uint64_t items = fill->rows.count * array->row_items;

    for (size_t i = 0; i < array->field_count; i++)
        SMD_TRY(find_target(fill, found, i, &targets[i]));
    found->stream->meter = &fill->meter;
    SMD_TRY(smd_array_copy(array, found->stream, fill->rows, targets));
    for (size_t i = 0; i < array->field_count; i++)
        SMD_TRY(smd_field_normalise(&array->fields[i], found->source->is_mask, targets[i],
                                    items * array->fields[i].size, &fill->meter));
    return SHMDS_OK;
}

static shmds_status_t fill_array(void *context, const smd_found_t *found)
{
    uint8_t **targets = calloc(found->array->field_count, sizeof *targets);

    if (targets == NULL)
        return smd_fail_memory("the list of columns");
    shmds_status_t status = fill_targets(context, found, targets);
    free(targets);
    return status;
}

shmds_status_t smd_reader_fill(smd_reader_t *reader, shmds_range_t range,
                               const shmds_buffers_t *targets, const shmds_progress_t *progress)
{
    uint64_t total = range.count * reader->row_size;
    fill_t fill = {
        &reader->columns, range, targets, {.throttle.progress = progress, .total = total}};
    smd_walk_t walk = {.visit = fill_array, .context = &fill};

    if (!smd_within(range.first, range.count, reader->columns.rows))
        return smd_fail(SHMDS_E_RANGE,
                        "cannot read %" PRIu64 " rows from row %" PRIu64
                        ": the files have %" PRIu64,
                        range.count, range.first, reader->columns.rows);
    SMD_TRY(smd_report(progress, "reading", 0, total));
    SMD_TRY(walk_sources(reader, false, walk));
    SMD_TRY(walk_sources(reader, true, walk));
    return smd_report(progress, "reading", fill.meter.done, total);
}
