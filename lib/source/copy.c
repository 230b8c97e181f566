/* From a stream's items to columns in C order.
 *
 * A file is seen as *runs*: adjacent items whose places in a column are evenly spaced. In C order
 * there is one run, of all items. In Fortran order there is one for each position in a row, with
 * an item from every row. A *tile* is the same stretch of several runs, which goes through a
 * buffer; the more runs it has, the more of each cache line of the target is written at once. */
#include "source/array.h"

#include "base/checked.h"
#include "base/error.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_TILE_RUNS = 4096,
    SHORT_RUN_SIZE = 4096,   /* reading this much takes little longer than reading nothing */
    STRETCH_SIZE = 60 << 10, /* of a run, in a tile; no power of two, to spread over the cache */
    BLOCK_ITEMS = 32
};

typedef struct {
    const smd_array_t *array;
    smd_stream_t *stream;
    uint8_t *const *targets;
    uint64_t runs; /* also the distance in a target from one item of a run to the next */
    uint64_t run_items;
    shmds_range_t wanted; /* of each run */
    bool whole_runs;      /* a tile is read in one piece, with any items that are not wanted */
    bool target_order;    /* runs are taken in the target's order, not the file's */
    uint64_t tile_runs;
    uint64_t tile_items;
    uint8_t *buffer;
    uint64_t *places; /* in a row, of each run in the buffer */
} copy_t;

/* ---- Positions in a row --------------------------------------------------------------------- */

static uint64_t place_of_run(const copy_t *copy, uint64_t run)
{
    const smd_array_t *array = copy->array;
    uint64_t place = 0;

    for (size_t axis = 1; axis < array->ndim && copy->runs > 1; axis++) {
        place = place * array->shape[axis] + run % array->shape[axis];
        run /= array->shape[axis];
    }
    return place;
}

static uint64_t run_of_place(const copy_t *copy, uint64_t place)
{
    const smd_array_t *array = copy->array;
    uint64_t run = 0;

    for (size_t axis = array->ndim - 1; axis > 0 && copy->runs > 1; axis--) {
        run = run * array->shape[axis] + place % array->shape[axis];
        place /= array->shape[axis];
    }
    return run;
}

static uint64_t stream_offset(const copy_t *copy, uint64_t run, uint64_t item)
{
    return copy->array->start + (run * copy->run_items + item) * copy->array->item_size;
}

/* `item` counts from the first wanted one. */
static uint8_t *target_of(const copy_t *copy, const smd_array_piece_t *piece, uint64_t place,
                          uint64_t item)
{
    uint64_t size = copy->array->fields[piece->field].size;

    return copy->targets[piece->field] + (item * copy->runs + place) * size + piece->to;
}

/* ---- Tiles ---------------------------------------------------------------------------------- */

static inline void spread_sized(uint8_t *to, size_t to_step, const uint8_t *from, size_t from_step,
                                size_t count, size_t size)
{
    for (size_t i = 0; i < count; i++)
        memcpy(to + i * to_step, from + i * from_step, size);
}

/* With a constant size, each copy is one move instead of a call. */
static void spread(uint8_t *to, size_t to_step, const uint8_t *from, size_t from_step, size_t count,
                   size_t size)
{
    if (size == 1)
        spread_sized(to, to_step, from, from_step, count, 1);
    else if (size == 2)
        spread_sized(to, to_step, from, from_step, count, 2);
    else if (size == 4)
        spread_sized(to, to_step, from, from_step, count, 4);
    else if (size == 8)
        spread_sized(to, to_step, from, from_step, count, 8);
    else
        spread_sized(to, to_step, from, from_step, count, size);
}

static void split_items(const copy_t *copy, const uint8_t *from, uint64_t place,
                        shmds_range_t items)
{
    const smd_array_t *array = copy->array;

    for (size_t i = 0; i < array->piece_count; i++) {
        const smd_array_piece_t *piece = &array->pieces[i];

        spread(target_of(copy, piece, place, items.first),
               copy->runs * array->fields[piece->field].size, from + piece->from, array->item_size,
               items.count, piece->size);
    }
}

static void write_tile(const copy_t *copy, uint64_t runs, shmds_range_t items)
{
    uint64_t size = copy->array->item_size;
    const uint8_t *tile = copy->buffer + (copy->whole_runs ? copy->wanted.first * size : 0);

    for (uint64_t done = 0; done < items.count; done += BLOCK_ITEMS) {
        shmds_range_t block = {items.first + done, smd_min(BLOCK_ITEMS, items.count - done)};

        for (uint64_t i = 0; i < runs; i++)
            split_items(copy, tile + (i * copy->tile_items + done) * size, copy->places[i], block);
    }
}

static shmds_status_t read_tile(const copy_t *copy, shmds_range_t runs, shmds_range_t items)
{
    uint64_t size = copy->array->item_size;

    if (copy->whole_runs)
        return smd_stream_read(copy->stream, copy->buffer, runs.count * copy->run_items * size,
                               stream_offset(copy, runs.first, 0));
    for (uint64_t i = 0; i < runs.count; i++) {
        uint64_t run = copy->target_order ? run_of_place(copy, runs.first + i) : runs.first + i;

        SMD_TRY(smd_stream_read(copy->stream, copy->buffer + i * copy->tile_items * size,
                                items.count * size,
                                stream_offset(copy, run, copy->wanted.first + items.first)));
    }
    return SHMDS_OK;
}

static shmds_status_t copy_runs(const copy_t *copy, shmds_range_t runs)
{
    for (uint64_t i = 0; i < runs.count; i++)
        copy->places[i] = copy->target_order ? runs.first + i : place_of_run(copy, runs.first + i);
    for (uint64_t done = 0; done < copy->wanted.count; done += copy->tile_items) {
        shmds_range_t items = {done, smd_min(copy->tile_items, copy->wanted.count - done)};

        SMD_TRY(read_tile(copy, runs, items));
        write_tile(copy, runs.count, items);
        SMD_TRY(
            smd_meter_add(copy->stream->meter, runs.count * items.count * copy->array->item_size));
    }
    return SHMDS_OK;
}

/* A stream that only goes forwards gets several runs in a tile only if they fit whole. */
static void plan_tiles(copy_t *copy)
{
    uint64_t size = copy->array->item_size;

    copy->whole_runs = copy->run_items * size <= SHORT_RUN_SIZE;
    copy->target_order = copy->stream->plain && !copy->whole_runs;
    uint64_t stretch = copy->target_order ? STRETCH_SIZE : SMD_CHUNK_SIZE;
    copy->tile_items = copy->whole_runs ? copy->run_items
                                        : smd_min(smd_max(stretch / size, 1), copy->wanted.count);
    copy->tile_runs = smd_min(SMD_CHUNK_SIZE / (copy->tile_items * size), MAX_TILE_RUNS);
    copy->tile_runs = smd_min(copy->tile_runs, copy->runs);
}

static shmds_status_t copy_tiles(copy_t *copy)
{
    shmds_status_t status = SHMDS_OK;

    plan_tiles(copy);
    copy->buffer = malloc(SMD_CHUNK_SIZE);
    copy->places = malloc(MAX_TILE_RUNS * sizeof *copy->places);
    if (copy->buffer == NULL || copy->places == NULL)
        status = smd_fail_memory("a read buffer");
    for (uint64_t run = 0; run < copy->runs && status == SHMDS_OK; run += copy->tile_runs)
        status = copy_runs(copy, (shmds_range_t){run, smd_min(copy->tile_runs, copy->runs - run)});
    free(copy->buffer);
    free(copy->places);
    return status;
}

/* ---- Without a buffer ----------------------------------------------------------------------- */

static shmds_status_t copy_huge_item(const copy_t *copy, uint64_t run, uint64_t item)
{
    uint64_t offset = stream_offset(copy, run, copy->wanted.first + item);
    uint64_t padding = copy->array->item_size;

    for (size_t i = 0; i < copy->array->piece_count; i++) {
        const smd_array_piece_t *piece = &copy->array->pieces[i];
        uint8_t *target = target_of(copy, piece, place_of_run(copy, run), item);

        SMD_TRY(smd_stream_read_bulk(copy->stream, target, piece->size, offset + piece->from));
        padding -= piece->size;
    }
    return smd_meter_add(copy->stream->meter, padding);
}

static shmds_status_t copy_items(copy_t *copy)
{
    const smd_array_t *array = copy->array;

    if (copy->wanted.count == 0 || array->item_size == 0)
        return SHMDS_OK;
    if (copy->runs == 1 && array->piece_count == 1 && array->pieces->size == array->item_size)
        return smd_stream_read_bulk(copy->stream, target_of(copy, array->pieces, 0, 0),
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
    uint64_t items = transposed ? 1 : array->row_items; /* that a row has in each run */
    copy_t copy = {.array = array,
                   .stream = stream,
                   .targets = targets,
                   .runs = transposed ? array->row_items : 1,
                   .run_items = array->shape[0] * items,
                   .wanted = {rows.first * items, rows.count * items}};

    stream->partial = rows.count < array->shape[0];
    SMD_TRY(copy_items(&copy));
    /* Whoever reads the last row has unpacked everything, and checks it for all the others. */
    if (rows.first + rows.count == array->shape[0])
        return smd_stream_verify(stream, array->end);
    return SHMDS_OK;
}
