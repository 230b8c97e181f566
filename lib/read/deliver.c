/* Bringing one delivery of a result from this host and the others. */
#include "read/read.h"

#include "base/outcome.h"
#include "cluster/fetch.h"

#include <stdlib.h>
#include <string.h>

enum {
    STREAM_SIZE = 8 << 20, /* a result this large would only flush the caches */
    SPANS_AHEAD = 8
};

/* The values or the mask of a delivery, and where they are to go. */
typedef struct {
    const smd_read_t *read;
    const smd_delivery_t *delivery;
    smd_part_t part;
    size_t unit; /* the size of an element as stored */
    const smd_conversion_t *conversion;
    uint8_t *out;
} load_t;

static uint8_t *span_out(const load_t *load, const smd_row_span_t *span)
{
    size_t unit = load->conversion != NULL ? load->read->extent.element_size : load->unit;
    uint64_t element = span->place * load->read->column->info.row_elements;

    return load->out + (element - load->delivery->first) * unit;
}

static void copy_spans(const load_t *load, const uint8_t *base)
{
    const smd_delivery_t *delivery = load->delivery;
    size_t entry = load->read->column->info.row_elements * load->unit;

    for (size_t i = 0; i < delivery->count; i++) {
        const smd_row_span_t *span = &delivery->spans[i];
        size_t next = i + SPANS_AHEAD;

        if (next < delivery->count && smd_read_is_local(load->read, delivery->index[next]))
            __builtin_prefetch(base + delivery->spans[next].begin * entry);
        if (smd_read_is_local(load->read, delivery->index[i]))
            smd_move(span_out(load, span), base + span->begin * entry, span->length * entry,
                     load->conversion);
    }
}

static void copy_local(const load_t *load, bool is_final)
{
    const smd_read_t *read = load->read;
    const smd_delivery_t *delivery = load->delivery;
    uint64_t row_elements = read->column->info.row_elements;
    smd_runs_t runs = {.base = smd_dataset_part(read->dataset, read->column, load->part),
                       .stride = row_elements * load->unit,
                       .range = read->dataset->directory->resident,
                       .index = delivery->index,
                       .count = delivery->count,
                       .size = row_elements * load->unit,
                       .out = load->out,
                       .stream = is_final && read->extent.size >= STREAM_SIZE};

    if (delivery->kind == SMD_LINES) {
        runs.stride = load->unit;
        runs.size = delivery->length * load->unit;
        runs.range.first *= row_elements;
        runs.range.count *= row_elements;
    }
    if (delivery->kind == SMD_SPANS)
        copy_spans(load, runs.base);
    else
        smd_move_runs(&runs, load->conversion);
}

static smd_piece_t piece_at(const load_t *load, size_t i)
{
    const smd_delivery_t *delivery = load->delivery;
    uint64_t row_elements = load->read->column->info.row_elements, index = delivery->index[i];

    if (delivery->kind == SMD_LINES) {
        size_t size = delivery->length * load->unit;

        return (smd_piece_t){index / row_elements, index % row_elements * load->unit, size,
                             load->out + i * size};
    }
    const smd_row_span_t *span = &delivery->spans[i];
    size_t entry = row_elements * load->unit;
    return (smd_piece_t){index, span->begin * entry, span->length * entry, span_out(load, span)};
}

/* Leaves `*fetch` alone if there is nothing to fetch. */
static shmds_status_t start_remote(const load_t *load, smd_fetch_t **fetch)
{
    const smd_read_t *read = load->read;
    const smd_delivery_t *delivery = load->delivery;
    shmds_status_t status = SHMDS_OK;
    size_t count = 0;

    if (delivery->kind == SMD_WHOLE_ROWS)
        return smd_fetch_rows(read->dataset, read->column, load->part, delivery->index,
                              delivery->count, load->out, fetch);
    smd_piece_t *pieces = malloc(delivery->count * sizeof *pieces);
    if (pieces == NULL)
        return smd_fail_memory("a list of remote reads");
    for (size_t i = 0; i < delivery->count; i++) {
        pieces[count] = piece_at(load, i);
        count += pieces[count].size > 0 && !smd_read_is_local(read, pieces[count].row);
    }
    if (count > 0)
        status = smd_fetch_pieces(read->dataset, read->column, load->part, pieces, count, fetch);
    free(pieces);
    return status;
}

/* A fetch must be finished even after a failure, but that failure is the one to report. */
static shmds_status_t finish(smd_fetch_t *fetch, shmds_status_t status,
                             const shmds_progress_t *progress)
{
    char message[SMD_MESSAGE_SIZE];
    atomic_bool failed = true;
    shmds_progress_t give_up = smd_until_set(&failed);

    if (fetch == NULL)
        return status;
    if (status == SHMDS_OK)
        return smd_fetch_finish(fetch, progress);
    memcpy(message, shmds_last_error(), strlen(shmds_last_error()) + 1);
    smd_fetch_finish(fetch, &give_up);
    return smd_fail(status, "%s", message);
}

/* The local runs are copied while the remote ones travel. `mask->out` may be NULL. */
static shmds_status_t load_mixed(const load_t *values, const load_t *mask,
                                 const shmds_progress_t *progress)
{
    smd_fetch_t *values_fetch = NULL, *mask_fetch = NULL;
    shmds_status_t status = start_remote(values, &values_fetch);

    if (status == SHMDS_OK && mask->out != NULL)
        status = start_remote(mask, &mask_fetch);
    if (status == SHMDS_OK)
        copy_local(values, false);
    if (status == SHMDS_OK && mask->out != NULL)
        copy_local(mask, false);
    return finish(mask_fetch, finish(values_fetch, status, progress), progress);
}

/* Remote bytes arrive as stored, so they stop over before they are converted. */
static shmds_status_t load_staged(const load_t *values, const load_t *mask,
                                  const shmds_progress_t *progress)
{
    size_t size = values->delivery->elements * values->unit;
    load_t staged = *values;

    staged.conversion = NULL;
    staged.out = values->read->options.pad != NULL ? calloc(1, size) : malloc(size);
    if (staged.out == NULL)
        return smd_fail_memory("remote rows that await conversion");
    shmds_status_t status = load_mixed(&staged, mask, progress);
    if (status == SHMDS_OK)
        smd_move(values->out, staged.out, size, values->conversion);
    free(staged.out);
    return status;
}

static shmds_status_t load_both(const load_t *values, const load_t *mask,
                                const shmds_progress_t *progress)
{
    if (values->delivery->remote)
        return (values->conversion != NULL ? load_staged : load_mixed)(values, mask, progress);
    if (mask->out != NULL)
        copy_local(mask, false);
    copy_local(values, mask->out == NULL || values->read->options.fill == NULL);
    return SHMDS_OK;
}

shmds_status_t smd_deliver(const smd_read_t *read, const smd_delivery_t *delivery,
                           const shmds_progress_t *progress)
{
    const shmds_column_t *column = &read->column->info;
    const shmds_gather_options_t *options = &read->options;
    uint8_t *scratch = NULL;

    if (delivery->elements == 0)
        return SHMDS_OK;
    load_t mask = {read, delivery, SMD_MASK, 1, NULL, NULL};
    load_t values = {read,
                     delivery,
                     SMD_VALUES,
                     column->element_size,
                     read->converts ? &read->conversion : NULL,
                     read->out + delivery->first * read->extent.element_size};

    if (column->masked && options->mask != NULL)
        mask.out = options->mask + delivery->first;
    else if (options->mask != NULL)
        memset(options->mask + delivery->first, 0, delivery->elements);
    else if (column->masked && (mask.out = scratch = calloc(1, delivery->elements)) == NULL)
        return smd_fail_memory("the mask of gathered rows");

    shmds_status_t status = load_both(&values, &mask, progress);
    if (status == SHMDS_OK && column->masked && options->fill != NULL)
        smd_fill(values.out, mask.out, delivery->elements, options->fill,
                 read->extent.element_size);
    free(scratch);
    return status;
}
