/* From rows to one peer read for each owner, with neighbours merged and repeats read once. */
#include "cluster/fetch.h"

#include "base/checked.h"
#include "base/error.h"
#include "cluster/route.h"
#include "cluster/sort.h"
#include "remote/transfer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* A piece's key is its host above these bits of its offset. Further bits would only cost merges. */
#define OFFSET_BITS 44

/* Over TCP, shorter rows cost less to send twice than to sort. */
#define SHORTEST_SORTED_ROW 1024

typedef struct {
    void *to;
    const void *from;
    size_t size;
} repeat_t;

/* The arrays follow it in one allocation, each with room for all items. */
struct smd_fetch {
    const smd_route_t *route;
    const smd_column_t *column;
    size_t part_index; /* in a peer record */
    uint64_t stride;   /* from one row to the next; 0 if pieces count from the start of the part */
    smd_sort_item_t *items, *spare;
    smd_span_t *spans, *spans_end;
    struct iovec *targets, *targets_end;
    repeat_t *repeats, *repeats_end;
    smd_peer_read_t *peer_reads, *peer_reads_end;
    smd_transfer_t *transfer;
};

static uint64_t stride_of(const smd_column_t *column, smd_part_t part)
{
    if (part == SMD_OFFSETS)
        return sizeof(uint64_t);
    if (part == SMD_MASK && smd_type_is_string(column->info->type))
        return 1;
    if (column->info->ragged)
        return 0;
    return part == SMD_MASK ? column->info->row_elements : column->info->row_size;
}

static shmds_status_t create(shmds_dataset_t *dataset, const smd_column_t *column, smd_part_t part,
                             size_t count, smd_fetch_t **out)
{
    const size_t item_size =
        2 * sizeof(smd_sort_item_t) + sizeof(smd_span_t) + sizeof(struct iovec) + sizeof(repeat_t);
    smd_route_t *route;

    SMD_TRY(smd_route_of(dataset, &route));
    size_t fixed_size =
        sizeof **out + smd_min(count, route->peers->count) * sizeof(smd_peer_read_t);
    smd_fetch_t *fetch = count <= (SIZE_MAX - fixed_size) / item_size
                             ? malloc(fixed_size + count * item_size)
                             : NULL;
    if (fetch == NULL)
        return smd_fail_memory("the list of remote rows");
    fetch->route = route;
    fetch->column = column;
    fetch->part_index = column->index * SMD_PART_COUNT + part;
    fetch->stride = stride_of(column, part);
    fetch->items = (void *)(fetch + 1);
    fetch->spare = fetch->items + count;
    fetch->spans = fetch->spans_end = (void *)(fetch->spare + count);
    fetch->targets = fetch->targets_end = (void *)(fetch->spans + count);
    fetch->repeats = fetch->repeats_end = (void *)(fetch->targets + count);
    fetch->peer_reads = fetch->peer_reads_end = (void *)(fetch->repeats + count);
    *out = fetch;
    return SHMDS_OK;
}

/* Where a piece lies in its owner's memory region. */
static inline shmds_status_t locate(const smd_fetch_t *fetch, const smd_peer_record_t *owner,
                                    const smd_piece_t *piece, smd_span_t *out)
{
    const smd_byte_range_t *part = &owner->parts[fetch->part_index];
    uint64_t start;

    if (!smd_multiply(piece->row - owner->rows.first, fetch->stride, &start) ||
        !smd_add(start, piece->offset, &start) || !smd_within(start, piece->size, part->size))
        return smd_fail(SHMDS_E_FORMAT,
                        "row %" PRIu64 " lies outside column \"%s\" on %s, which is damaged; load "
                        "the dataset again",
                        piece->row, fetch->column->info->name, owner->contact.host);
    *out = (smd_span_t){part->offset + start, piece->size};
    return SHMDS_OK;
}

static inline void extend_peer_read(smd_fetch_t *fetch, smd_peer_read_t *peer_read, smd_span_t span,
                                    void *out)
{
    smd_span_t *last_span = fetch->spans_end - 1;
    struct iovec *last_target = fetch->targets_end - 1;

    if (peer_read->size > 0 && last_span->offset + last_span->size == span.offset) {
        last_span->size += span.size;
    } else {
        *fetch->spans_end++ = span;
        peer_read->span_count++;
    }
    if (peer_read->size > 0 && (char *)last_target->iov_base + last_target->iov_len == out) {
        last_target->iov_len += span.size;
    } else {
        *fetch->targets_end++ = (struct iovec){out, span.size};
        peer_read->targets.count++;
    }
    peer_read->size += span.size;
}

/* The state of adding pieces, which come grouped by owner. */
typedef struct {
    const smd_peer_record_t *owner; /* of the last peer read */
    smd_span_t span;                /* the last that was added to it */
    const void *out;
} cursor_t;

static inline shmds_status_t add(smd_fetch_t *fetch, cursor_t *last, const smd_piece_t *piece)
{
    smd_span_t span;

    if (last->owner == NULL || piece->row - last->owner->rows.first >= last->owner->rows.count) {
        size_t host = smd_peers_owner(fetch->route->peers, piece->row);

        *last = (cursor_t){.owner = smd_peers_record(fetch->route->peers, host)};
        *fetch->peer_reads_end++ = (smd_peer_read_t){
            .host = host, .spans = fetch->spans_end, .targets.next = fetch->targets_end};
    }
    SMD_TRY(locate(fetch, last->owner, piece, &span));
    if (span.offset == last->span.offset && span.size <= last->span.size) {
        *fetch->repeats_end++ = (repeat_t){piece->out, last->out, span.size};
        return SHMDS_OK;
    }
    extend_peer_read(fetch, fetch->peer_reads_end - 1, span, piece->out);
    last->span = span;
    last->out = piece->out;
    return SHMDS_OK;
}

/* Rows that keep their order within a peer read also tend to land side by side, and so need no
 * copy. */
static void key_by_owner(const smd_peers_t *peers, smd_sort_item_t *items, size_t count)
{
    shmds_range_t owned = {0};
    size_t host = 0;

    for (smd_sort_item_t *item = items; item < items + count; item++) {
        if (item->key - owned.first >= owned.count) {
            host = smd_peers_owner(peers, item->key);
            owned = smd_peers_record(peers, host)->rows;
        }
        item->key = host;
    }
}

static shmds_status_t plan_rows(smd_fetch_t *fetch, const uint64_t *rows, const size_t *positions,
                                size_t count, uint8_t *out)
{
    const smd_peers_t *peers = fetch->route->peers;
    cursor_t last = {0};
    size_t remote = fetch->stride > 0 ? count : 0;

    for (size_t i = 0; i < remote; i++)
        fetch->items[i] = (smd_sort_item_t){rows[positions[i]], positions[i]};
    if (smd_peers_record(peers, 0)->contact.transport == SMD_TCP &&
        fetch->stride < SHORTEST_SORTED_ROW)
        key_by_owner(peers, fetch->items, remote);
    const smd_sort_item_t *sorted = smd_sort_items(fetch->items, fetch->spare, remote);
    for (size_t i = 0; i < remote; i++) {
        smd_piece_t piece = {rows[sorted[i].index], 0, fetch->stride,
                             out + sorted[i].index * fetch->stride};

        SMD_TRY(add(fetch, &last, &piece));
    }
    return SHMDS_OK;
}

static shmds_status_t plan_pieces(smd_fetch_t *fetch, const smd_piece_t *pieces, size_t count)
{
    const smd_peers_t *peers = fetch->route->peers;
    cursor_t last = {0};
    size_t wanted = 0;

    for (size_t i = 0; i < count; i++) {
        uint64_t host = smd_peers_owner(peers, pieces[i].row);
        smd_span_t span;

        SMD_TRY(locate(fetch, smd_peers_record(peers, host), &pieces[i], &span));
        fetch->items[wanted] =
            (smd_sort_item_t){host << OFFSET_BITS | span.offset % ((uint64_t)1 << OFFSET_BITS), i};
        wanted += span.size > 0;
    }
    const smd_sort_item_t *sorted = smd_sort_items(fetch->items, fetch->spare, wanted);
    for (size_t i = 0; i < wanted; i++)
        SMD_TRY(add(fetch, &last, &pieces[sorted[i].index]));
    return SHMDS_OK;
}

/* Frees the fetch if its planning or its start has failed. */
static shmds_status_t start(smd_fetch_t *fetch, shmds_status_t status, smd_fetch_t **out)
{
    if (status == SHMDS_OK)
        status = smd_transfer_start(fetch->route->network, fetch->peer_reads,
                                    (size_t)(fetch->peer_reads_end - fetch->peer_reads),
                                    &fetch->transfer);
    if (status == SHMDS_OK)
        *out = fetch;
    else
        free(fetch);
    return status;
}

shmds_status_t smd_fetch_rows(shmds_dataset_t *dataset, const smd_column_t *column, smd_part_t part,
                              const uint64_t *rows, const size_t *positions, size_t count,
                              void *out, smd_fetch_t **fetch)
{
    smd_fetch_t *made;

    SMD_TRY(create(dataset, column, part, count, &made));
    return start(made, plan_rows(made, rows, positions, count, out), fetch);
}

shmds_status_t smd_fetch_pieces(shmds_dataset_t *dataset, const smd_column_t *column,
                                smd_part_t part, const smd_piece_t *pieces, size_t count,
                                smd_fetch_t **fetch)
{
    smd_fetch_t *made;

    SMD_TRY(create(dataset, column, part, count, &made));
    return start(made, plan_pieces(made, pieces, count), fetch);
}

shmds_status_t smd_fetch_finish(smd_fetch_t *fetch, const shmds_progress_t *progress)
{
    shmds_status_t status = smd_transfer_finish(fetch->transfer, progress);

    for (const repeat_t *each = fetch->repeats; status == SHMDS_OK && each < fetch->repeats_end;
         each++)
        memcpy(each->to, each->from, each->size);
    free(fetch);
    return status;
}
