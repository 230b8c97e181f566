/* A selection's life, and the walk from positions to rows. */
#include "base/wait.h"
#include "rows/step.h"

static shmds_status_t allocate(smd_step_t step, uint64_t count, shmds_rows_t **out)
{
    if (count > INT64_MAX)
        return smd_fail(SHMDS_E_INVALID,
                        "a selection cannot have %" PRIu64 " rows; the most is %" PRId64, count,
                        INT64_MAX);
    shmds_rows_t *rows = calloc(1, sizeof *rows);
    if (rows == NULL)
        return smd_fail_memory("a selection");
    atomic_init(&rows->references, 1);
    rows->step = step;
    rows->count = count;
    *out = rows;
    return SHMDS_OK;
}

shmds_status_t smd_rows_root(uint64_t count, shmds_rows_t **out)
{
    SMD_TRY(allocate(SMD_STEP_ROOT, count, out));
    (*out)->dataset_count = count;
    (*out)->ascending = (*out)->distinct = true;
    return SHMDS_OK;
}

shmds_status_t shmds_rows_sequence(uint64_t count, shmds_rows_t **out)
{
    SMD_REQUIRE(out);
    return smd_rows_root(count, out);
}

shmds_status_t smd_step_new(shmds_rows_t *parent, smd_step_t step, uint64_t count,
                            smd_effect_t effect, shmds_rows_t **out)
{
    shmds_rows_t *rows;

    SMD_TRY(allocate(step, count, &rows));
    rows->parent = shmds_rows_retain(parent);
    rows->dataset_count = parent->dataset_count;
    rows->ascending = parent->ascending && effect == SMD_KEEPS_ORDER;
    rows->distinct = parent->distinct && effect != SMD_MAY_REPEAT;
    if (!rows->ascending)
        rows->bounds = smd_rows_bounds(parent);
    *out = rows;
    return SHMDS_OK;
}

shmds_rows_t *shmds_rows_retain(shmds_rows_t *rows)
{
    if (rows != NULL)
        atomic_fetch_add_explicit(&rows->references, 1, memory_order_relaxed);
    return rows;
}

void shmds_rows_release(shmds_rows_t *rows)
{
    while (rows != NULL && atomic_fetch_sub(&rows->references, 1) == 1) {
        shmds_rows_t *parent = rows->parent;

        if (rows->step == SMD_STEP_LIST)
            free(rows->list.bytes);
        else if (rows->step == SMD_STEP_FILTER)
            smd_bits_free(&rows->filter);
        else if (rows->step == SMD_STEP_BAG)
            smd_index_release(rows->random.index);
        else if (rows->step == SMD_STEP_PERMUTED)
            free(rows->random.order.steps);
        free(rows);
        rows = parent;
    }
}

uint64_t shmds_rows_count(const shmds_rows_t *rows)
{
    return rows == NULL ? 0 : rows->count;
}

uint64_t shmds_rows_dataset_count(const shmds_rows_t *rows)
{
    return rows == NULL ? 0 : rows->dataset_count;
}

static void map_to_parent(const shmds_rows_t *rows, uint64_t *restrict positions, size_t count)
{
    switch (rows->step) {
    case SMD_STEP_ROOT:
        break;
    case SMD_STEP_SLICE:
        for (size_t i = 0; i < count; i++)
            positions[i] = rows->slice.first + positions[i] * (uint64_t)rows->slice.step;
        break;
    case SMD_STEP_RUNS:
        for (size_t i = 0; i < count; i++)
            positions[i] += positions[i] < rows->runs.length
                                ? rows->runs.first
                                : rows->runs.second - rows->runs.length;
        break;
    case SMD_STEP_LIST:
        for (size_t i = 0; i < count; i++)
            positions[i] = smd_numbers_get(&rows->list, positions[i]);
        break;
    case SMD_STEP_FILTER:
        smd_bits_select(&rows->filter, positions, count);
        break;
    case SMD_STEP_PERMUTED:
        smd_permute(&rows->random.order, positions, count);
        break;
    case SMD_STEP_BAG:
        smd_bag_map(rows, positions, count);
        break;
    }
}

static void map_to_rows(const shmds_rows_t *rows, uint64_t *positions, size_t count)
{
    for (; rows->parent != NULL; rows = rows->parent)
        map_to_parent(rows, positions, count);
}

static void fill_block(const shmds_rows_t *rows, uint64_t first, size_t count, uint64_t *out)
{
    if (rows->step == SMD_STEP_BAG) {
        smd_bag_fill(rows, first, count, out);
        rows = rows->parent;
    } else {
        for (size_t i = 0; i < count; i++)
            out[i] = first + i;
    }
    map_to_rows(rows, out, count);
}

uint64_t smd_rows_one(const shmds_rows_t *rows, uint64_t position)
{
    map_to_rows(rows, &position, 1);
    return position;
}

shmds_status_t shmds_rows_at(const shmds_rows_t *rows, uint64_t first, size_t count, uint64_t *out)
{
    SMD_REQUIRE(rows);
    if (!smd_within(first, count, rows->count))
        return smd_fail(SHMDS_E_RANGE,
                        "%zu positions from %" PRIu64 " pass the end of a selection of %" PRIu64,
                        count, first, rows->count);
    if (count > 0)
        SMD_REQUIRE(out);
    for (size_t done = 0; done < count; done += SMD_ROWS_BLOCK)
        fill_block(rows, first + done, smd_min(count - done, SMD_ROWS_BLOCK), out + done);
    return SHMDS_OK;
}

shmds_range_t smd_rows_bounds(const shmds_rows_t *rows)
{
    if (rows->count == 0)
        return (shmds_range_t){0, 0};
    if (!rows->ascending)
        return rows->bounds;
    uint64_t ends[] = {0, rows->count - 1};
    map_to_rows(rows, ends, 2);
    return (shmds_range_t){ends[0], ends[1] - ends[0] + 1};
}

shmds_status_t smd_rows_check_range(const shmds_rows_t *rows, shmds_range_t range)
{
    if (!smd_within(range.first, range.count, rows->dataset_count))
        return smd_fail(SHMDS_E_RANGE,
                        "%" PRIu64 " rows from row %" PRIu64
                        " pass the end of a dataset of %" PRIu64,
                        range.count, range.first, rows->dataset_count);
    return SHMDS_OK;
}

void smd_scan_start(smd_scan_t *scan, const shmds_rows_t *rows, const shmds_progress_t *progress)
{
    scan->of = rows;
    scan->throttle = (smd_throttle_t){.progress = progress};
    scan->status = SHMDS_OK;
    scan->first = scan->count = 0;
}

bool smd_scan_next(smd_scan_t *scan)
{
    scan->first += scan->count;
    scan->count = smd_min(scan->of->count - scan->first, SMD_ROWS_BLOCK);
    if (scan->status != SHMDS_OK || scan->count == 0)
        return false;
    fill_block(scan->of, scan->first, scan->count, scan->rows);
    scan->status = smd_throttle_report(&scan->throttle, "selecting", scan->first, scan->of->count);
    return scan->status == SHMDS_OK;
}

bool smd_scan_feed(smd_scan_t *scan, const smd_feed_t *feed, uint64_t *words)
{
    if (!smd_scan_next(scan))
        return false;
    scan->status = feed->read(feed->context, scan->rows, scan->count, words);
    return scan->status == SHMDS_OK;
}
