/* From a stream's items to columns in C order.
 *
 * A file is seen as *runs*: adjacent items whose positions in a column are evenly spaced. In C
 * order there is one run, of all items. In Fortran order there is one for each position in a row,
 * with an item from every row. A *tile* is the same range of items from several runs, and goes
 * through a buffer. The more runs it has, the more of each cache line of the target is written at
 * once. */
#include "source/copy.h"

#include "base/checked.h"
#include "base/error.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_TILE_RUNS = 4096,
    SHORT_RUN_SIZE = 4096, /* reading this much takes little longer than reading nothing */
    RUN_READ_SIZE =
        60 << 10, /* for each run of a tile; not a power of two, to avoid cache conflicts */
    BLOCK_ITEMS = 32
};

typedef struct {
    const smd_array_t *array;
    smd_stream_t *stream;
    uint8_t *const *targets;
    uint64_t runs; /* also the distance in a target from one item of a run to the next */
    uint64_t run_items;
    shmds_range_t wanted; /* of each run */
    bool whole_runs;      /* a tile is one read, which includes items that are not wanted */
    bool target_order;    /* runs are taken in the target's order, not the file's */
    uint64_t tile_runs;
    uint64_t tile_items;
    uint8_t *buffer;
    uint64_t *positions; /* in a row, of each run in the buffer */
} copy_t;

/* ---- Positions in a row --------------------------------------------------------------------- */

static uint64_t position_of_run(const copy_t *copy, uint64_t run)
{
    const smd_array_t *array = copy->array;
    uint64_t position = 0;

    for (size_t axis = 1; axis < array->ndim && copy->runs > 1; axis++) {
        position = position * array->shape[axis] + run % array->shape[axis];
        run /= array->shape[axis];
    }
    return position;
}

static uint64_t run_at_position(const copy_t *copy, uint64_t position)
{
    const smd_array_t *array = copy->array;
    uint64_t run = 0;

    for (size_t axis = array->ndim - 1; axis > 0 && copy->runs > 1; axis--) {
        run = run * array->shape[axis] + position % array->shape[axis];
        position /= array->shape[axis];
    }
    return run;
}

static uint64_t stream_offset(const copy_t *copy, uint64_t run, uint64_t item)
{
    return copy->array->start + (run * copy->run_items + item) * copy->array->item_size;
}

/* `item` counts from the first wanted one. */
static uint8_t *target_of(const copy_t *copy, const smd_field_span_t *span, uint64_t position,
                          uint64_t item)
{
    uint64_t size = copy->array->fields[span->field].size;

    return copy->targets[span->field] + (item * copy->runs + position) * size + span->to;
}

/* ---- Tiles ---------------------------------------------------------------------------------- */

static inline void copy_strided_inline(uint8_t *to, size_t to_step, const uint8_t *from,
                                       size_t from_step, size_t count, size_t size)
{
    for (size_t i = 0; i < count; i++)
        memcpy(to + i * to_step, from + i * from_step, size);
}

/* With a constant size, each copy is one move instead of a call. */
static void copy_strided(uint8_t *to, size_t to_step, const uint8_t *from, size_t from_step,
                         size_t count, size_t size)
{
    if (size == 1)
        copy_strided_inline(to, to_step, from, from_step, count, 1);
    else if (size == 2)
        copy_strided_inline(to, to_step, from, from_step, count, 2);
    else if (size == 4)
        copy_strided_inline(to, to_step, from, from_step, count, 4);
    else if (size == 8)
        copy_strided_inline(to, to_step, from, from_step, count, 8);
    else
        copy_strided_inline(to, to_step, from, from_step, count, size);
}

static void split_items(const copy_t *copy, const uint8_t *from, uint64_t position,
                        shmds_range_t items)
{
    const smd_array_t *array = copy->array;

    for (size_t i = 0; i < array->span_count; i++) {
        const smd_field_span_t *span = &array->spans[i];

        copy_strided(target_of(copy, span, position, items.first),
                     copy->runs * array->fields[span->field].size, from + span->from,
                     array->item_size, items.count, span->size);
    }
}

static void write_tile(const copy_t *copy, uint64_t runs, shmds_range_t items)
{
    uint64_t size = copy->array->item_size;
    const uint8_t *tile = copy->buffer + (copy->whole_runs ? copy->wanted.first * size : 0);

    for (uint64_t done = 0; done < items.count; done += BLOCK_ITEMS) {
        shmds_range_t block = {items.first + done, smd_min(BLOCK_ITEMS, items.count - done)};

        for (uint64_t i = 0; i < runs; i++)
            split_items(copy, tile + (i * copy->tile_items + done) * size, copy->positions[i],
                        block);
    }
}

static shmds_status_t read_tile(const copy_t *copy, shmds_range_t runs, shmds_range_t items)
{
    uint64_t size = copy->array->item_size;

    if (copy->whole_runs)
        return smd_stream_read(copy->stream, copy->buffer, runs.count * copy->run_items * size,
                               stream_offset(copy, runs.first, 0));
    for (uint64_t i = 0; i < runs.count; i++) {
        uint64_t run = copy->target_order ? run_at_position(copy, runs.first + i) : runs.first + i;

        SMD_TRY(smd_stream_read(copy->stream, copy->buffer + i * copy->tile_items * size,
                                items.count * size,
                                stream_offset(copy, run, copy->wanted.first + items.first)));
    }
    return SHMDS_OK;
}

static shmds_status_t copy_runs(const copy_t *copy, shmds_range_t runs)
{
    for (uint64_t i = 0; i < runs.count; i++)
        copy->positions[i] =
            copy->target_order ? runs.first + i : position_of_run(copy, runs.first + i);
    for (uint64_t done = 0; done < copy->wanted.count; done += copy->tile_items) {
        shmds_range_t items = {done, smd_min(copy->tile_items, copy->wanted.count - done)};

        SMD_TRY(read_tile(copy, runs, items));
        write_tile(copy, runs.count, items);
        SMD_TRY(smd_read_progress_add(copy->stream->progress,
                                      runs.count * items.count * copy->array->item_size));
    }
    return SHMDS_OK;
}

/* A stream that only goes forwards gets several runs in a tile only if they fit whole. */
static void plan_tiles(copy_t *copy)
{
    uint64_t size = copy->array->item_size;

    copy->whole_runs = copy->run_items * size <= SHORT_RUN_SIZE;
    copy->target_order = copy->stream->plain && !copy->whole_runs;
    uint64_t read_size = copy->target_order ? RUN_READ_SIZE : SMD_CHUNK_SIZE;
    copy->tile_items = copy->whole_runs ? copy->run_items
                                        : smd_min(smd_max(read_size / size, 1), copy->wanted.count);
    copy->tile_runs = smd_min(SMD_CHUNK_SIZE / (copy->tile_items * size), MAX_TILE_RUNS);
    copy->tile_runs = smd_min(copy->tile_runs, copy->runs);
}

static shmds_status_t copy_tiles(copy_t *copy)
{
    shmds_status_t status = SHMDS_OK;

    plan_tiles(copy);
    copy->buffer = malloc(SMD_CHUNK_SIZE);
    copy->positions = malloc(MAX_TILE_RUNS * sizeof *copy->positions);
    if (copy->buffer == NULL || copy->positions == NULL)
        status = smd_fail_memory("a read buffer");
    for (uint64_t run = 0; run < copy->runs && status == SHMDS_OK; run += copy->tile_runs)
        status = copy_runs(copy, (shmds_range_t){run, smd_min(copy->tile_runs, copy->runs - run)});
    free(copy->buffer);
    free(copy->positions);
    return status;
}

/* ---- Without a buffer ----------------------------------------------------------------------- */

static shmds_status_t copy_huge_item(const copy_t *copy, uint64_t run, uint64_t item)
{
    uint64_t offset = stream_offset(copy, run, copy->wanted.first + item);
    uint64_t padding = copy->array->item_size;

    for (size_t i = 0; i < copy->array->span_count; i++) {
        const smd_field_span_t *span = &copy->array->spans[i];
        uint8_t *target = target_of(copy, span, position_of_run(copy, run), item);

        SMD_TRY(smd_stream_read_bulk(copy->stream, target, span->size, offset + span->from));
        padding -= span->size;
    }
    return smd_read_progress_add(copy->stream->progress, padding);
}

static shmds_status_t copy_items(copy_t *copy)
{
    const smd_array_t *array = copy->array;

    if (copy->wanted.count == 0 || array->item_size == 0)
        return SHMDS_OK;
    if (copy->runs == 1 && array->span_count == 1 && array->spans->size == array->item_size)
        return smd_stream_read_bulk(copy->stream, target_of(copy, array->spans, 0, 0),
                                    copy->wanted.count * array->item_size,
                                    stream_offset(copy, 0, copy->wanted.first));
    if (array->item_size <= SMD_CHUNK_SIZE)
        return copy_tiles(copy);
    for (uint64_t run = 0; run < copy->runs; run++)
        for (uint64_t item = 0; item < copy->wanted.count; item++)
            SMD_TRY(copy_huge_item(copy, run, item));
    return SHMDS_OK;
}

shmds_status_t smd_array_copy(const smd_array_t *array, smd_stream_t *stream, shmds_range_t rows,
                              uint8_t *const *targets)
{
    bool transposed = array->fortran && array->row_items > 0;
    uint64_t items = transposed ? 1 : array->row_items; /* of one row, in each run */
    copy_t copy = {.array = array,
                   .stream = stream,
                   .targets = targets,
                   .runs = transposed ? array->row_items : 1,
                   .run_items = array->shape[0] * items,
                   .wanted = {rows.first * items, rows.count * items}};

    stream->partial = rows.count < array->shape[0];
    SMD_TRY(copy_items(&copy));
    /* The host that reads the last row has unpacked the whole stream, so it checks the checksum on
     * behalf of all hosts. */
    if (rows.first + rows.count == array->shape[0])
        return smd_stream_verify(stream, array->end);
    return SHMDS_OK;
}
