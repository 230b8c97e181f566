#include "read/deliver.h"

#include "base/checked.h"
#include "base/outcome.h"
#include "cluster/fetch.h"
#include "read/resolve.h"

#include <stdlib.h>
#include <string.h>

enum {
    STREAM_SIZE = 8 << 20, /* a result this large would only flush the caches */
    SPANS_AHEAD = 24,
    MOVE = 16, /* bytes that any CPU copies in one step */
    SHORT_ROW = 8 * MOVE
};

/* The values or the mask of a delivery, and where they are to go. */
typedef struct {
    const smd_read_t *read;
    const smd_delivery_t *delivery;
    const smd_resolved_t *resolved;
    smd_part_t part;
    size_t unit; /* the size of an element as stored */
    const smd_conversion_t *conversion;
    uint8_t *out;
} load_t;

static uint8_t *span_out(const load_t *load, const smd_row_span_t *span)
{
    size_t unit = load->conversion != NULL ? load->read->extent.element_size : load->unit;
    uint64_t element = span->place * load->read->column.info->row_elements;

    return load->out + (element - load->delivery->first) * unit;
}

static void copy_spans(const load_t *load, const uint8_t *base)
{
    const smd_delivery_t *delivery = load->delivery;
    size_t entry = load->read->column.info->row_elements * load->unit;

    for (size_t i = 0; i < delivery->count; i++) {
        const smd_row_span_t *span = &delivery->spans[i];
        size_t next = i + SPANS_AHEAD;

        if (next < delivery->count && smd_resolved_is_local(load->resolved, next))
            __builtin_prefetch(base + delivery->spans[next].begin * entry);
        if (smd_resolved_is_local(load->resolved, i))
            smd_move(span_out(load, span), base + span->begin * entry, span->length * entry,
                     load->conversion);
    }
}

/* The two ends of a short row cover most of it, and the hardware follows a long one by itself. */
static inline void prefetch_span(const uint8_t *base, const smd_row_span_t *span, size_t entry)
{
    const uint8_t *start = base + span->begin * entry;
    size_t size = span->length * entry;

    __builtin_prefetch(start);
    __builtin_prefetch(start + size / 2);
    __builtin_prefetch(start + size - (size > 0));
}

/* Copies up to SHORT_ROW bytes, but at least MOVE. The moves overlap, and their number is fixed,
 * because a branch on the size is mispredicted for almost every row of text. */
static inline void copy_short(uint8_t *to, const uint8_t *from, size_t size)
{
    memcpy(to, from, MOVE);
    if (size <= MOVE)
        return;
#pragma GCC unroll 8
    for (size_t step = MOVE; step < SHORT_ROW; step += MOVE) {
        size_t at = smd_min(step, size - MOVE);

        memcpy(to + at, from + at, MOVE);
    }
}

/* As copy_spans(), for rows that are all local and need no conversion. Rows of text are so short
 * that anything more for each would show. */
static void copy_plain_spans(const load_t *load, const uint8_t *base)
{
    const smd_row_span_t *spans = load->delivery->spans;
    size_t entry = load->read->column.info->row_elements * load->unit;
    size_t count = load->delivery->count;
    uint64_t origin = spans[0].place;
    uint64_t stored_size = load->read->column.parts[load->part].size;
    uint64_t out_size = load->delivery->elements * load->unit;
    uint8_t *out = load->out;

    for (size_t i = 0; i < count && i < SPANS_AHEAD; i++)
        prefetch_span(base, &spans[i], entry);
    for (size_t i = 0; i < count; i++) {
        uint64_t to = (spans[i].place - origin) * entry, from = spans[i].begin * entry;
        size_t size = spans[i].length * entry;

        if (i + SPANS_AHEAD < count)
            prefetch_span(base, &spans[i + SPANS_AHEAD], entry);
        /* Bytes too many stay within this delivery, where later rows or padding replace them. */
        if (size <= SHORT_ROW && to + MOVE <= out_size && from + MOVE <= stored_size)
            copy_short(out + to, base + from, size);
        else
            memcpy(out + to, base + from, size);
    }
}

static void copy_local(const load_t *load, bool is_final)
{
    const smd_read_t *read = load->read;
    const smd_delivery_t *delivery = load->delivery;
    uint64_t row_elements = read->column.info->row_elements;
    smd_runs_t runs = {.base = read->column.parts[load->part].bytes,
                       .stride = row_elements * load->unit,
                       .range = load->resolved->local,
                       .index = delivery->index,
                       .count = delivery->count,
                       .size = row_elements * load->unit,
                       .out = load->out,
                       .stream = is_final && read->extent.size >= STREAM_SIZE};

    if (delivery->kind == SMD_LINES) {
        runs.stride = load->unit;
        runs.size = delivery->length * load->unit;
    }
    if (delivery->kind != SMD_SPANS)
        smd_move_runs(&runs, load->conversion);
    else if (load->conversion == NULL && load->resolved->remote_count == 0)
        copy_plain_spans(load, runs.base);
    else
        copy_spans(load, runs.base);
}

static smd_piece_t piece_at(const load_t *load, size_t i)
{
    const smd_delivery_t *delivery = load->delivery;
    uint64_t row_elements = load->read->column.info->row_elements, index = delivery->index[i];

    if (delivery->kind == SMD_LINES) {
        size_t size = delivery->length * load->unit;

        return (smd_piece_t){index / row_elements, index % row_elements * load->unit, size,
                             load->out + i * size};
    }
    const smd_row_span_t *span = &delivery->spans[i];
    size_t entry = row_elements * load->unit;
    return (smd_piece_t){index, span->begin * entry, span->length * entry, span_out(load, span)};
}

static shmds_status_t start_remote(const load_t *load, smd_fetch_t **fetch)
{
    const smd_read_t *read = load->read;
    const smd_resolved_t *resolved = load->resolved;

    if (load->delivery->kind == SMD_WHOLE_ROWS)
        return smd_fetch_rows(read->dataset, &read->column, load->part, resolved->index,
                              resolved->remote, resolved->remote_count, load->out, fetch);
    smd_piece_t *pieces = malloc(resolved->remote_count * sizeof *pieces);
    if (pieces == NULL)
        return smd_fail_memory("a list of remote reads");
    size_t count = 0;
    for (size_t i = 0; i < resolved->remote_count; i++) {
        pieces[count] = piece_at(load, resolved->remote[i]);
        count += pieces[count].size > 0;
    }
    shmds_status_t status =
        smd_fetch_pieces(read->dataset, &read->column, load->part, pieces, count, fetch);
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

/* Remote bytes arrive as stored, so they go to a buffer first and are converted from there. */
static shmds_status_t load_converted(const load_t *values, const load_t *mask,
                                     const shmds_progress_t *progress)
{
    size_t size = values->delivery->elements * values->unit;
    load_t stored = *values;

    stored.conversion = NULL;
    stored.out = values->read->options.pad != NULL ? calloc(1, size) : malloc(size);
    if (stored.out == NULL)
        return smd_fail_memory("remote rows that await conversion");
    shmds_status_t status = load_mixed(&stored, mask, progress);
    if (status == SHMDS_OK)
        smd_move(values->out, stored.out, size, values->conversion);
    free(stored.out);
    return status;
}

static void load_local(const load_t *values, const load_t *mask)
{
    if (mask->out != NULL)
        copy_local(mask, false);
    copy_local(values, mask->out == NULL || values->read->options.fill == NULL);
}

static smd_traffic_t measure_traffic(const smd_read_t *read, const smd_delivery_t *delivery,
                                     const smd_resolved_t *resolved)
{
    uint64_t entry = read->column.info->row_elements;
    smd_traffic_t traffic = {.rows = delivery->count, .remote_rows = resolved->remote_count};

    if (delivery->kind != SMD_SPANS) {
        traffic.elements = delivery->elements;
        traffic.remote_elements =
            resolved->remote_count * (delivery->kind == SMD_LINES ? delivery->length : entry);
        return traffic;
    }
    for (size_t i = 0; i < delivery->count; i++)
        traffic.elements += delivery->spans[i].length * entry;
    for (size_t i = 0; i < resolved->remote_count; i++)
        traffic.remote_elements += delivery->spans[resolved->remote[i]].length * entry;
    return traffic;
}

static shmds_status_t load_all(const smd_read_t *read, const smd_delivery_t *delivery,
                               const smd_resolved_t *resolved, bool has_remote,
                               const shmds_progress_t *progress)
{
    const shmds_column_t *column = read->column.info;
    const shmds_gather_options_t *options = &read->options;
    load_t mask = {read, delivery, resolved, SMD_MASK, 1, NULL, NULL};
    load_t values = {read,
                     delivery,
                     resolved,
                     SMD_VALUES,
                     column->element_size,
                     read->converts ? &read->conversion : NULL,
                     read->out + delivery->first * read->extent.element_size};
    uint8_t *scratch = NULL;
    /* The mask of strings belongs to their rows, so it is read with their offsets. */
    bool masked = column->masked && !smd_read_is_of_strings(read);
    bool wants_mask = options->mask != NULL && !smd_read_is_of_strings(read);

    if (masked && wants_mask)
        mask.out = options->mask + delivery->first;
    else if (wants_mask)
        memset(options->mask + delivery->first, 0, delivery->elements);
    else if (masked && (mask.out = scratch = calloc(1, delivery->elements)) == NULL)
        return smd_fail_memory("the mask of gathered rows");

    shmds_status_t status = SHMDS_OK;
    if (!has_remote)
        load_local(&values, &mask);
    else
        status = (read->converts ? load_converted : load_mixed)(&values, &mask, progress);
    if (status == SHMDS_OK && masked && options->fill != NULL)
        smd_fill(values.out, mask.out, delivery->elements, options->fill,
                 read->extent.element_size);
    free(scratch);
    return status;
}

shmds_status_t smd_deliver(const smd_read_t *read, const smd_delivery_t *delivery,
                           const shmds_progress_t *progress, smd_traffic_t *traffic)
{
    uint64_t per_row = delivery->kind == SMD_LINES ? read->column.info->row_elements : 1;
    shmds_status_t status = SHMDS_OK;
    smd_resolved_t resolved;

    SMD_TRY(smd_resolve(&read->column, delivery->index, delivery->count, per_row, &resolved));
    *traffic = measure_traffic(read, delivery, &resolved);
    if (delivery->elements > 0)
        status = load_all(read, delivery, &resolved, traffic->remote_elements > 0, progress);
    free(resolved.remote);
    return status;
}
