/* Boxes cut from a column. A box is a set of lines: runs of elements that lie together. */
#include "read/read.h"

#include "base/checked.h"
#include "base/error.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    MOST_AXES = SHMDS_MAX_DIMS + 1,
    LONG_LINE = 1 << 20, /* elements; a line is never divided between steps or threads */
    SHORT_LINE = 64      /* below this, listing a line costs more than copying it */
};

/* Axis 0 is the rows. Everything counts elements. */
typedef struct {
    smd_read_t read;
    const uint64_t *starts;
    size_t count;
    size_t ndim;
    uint64_t shape[MOST_AXES];
    uint64_t limit[MOST_AXES]; /* the column's extents */
    uint64_t stride[MOST_AXES];
    uint64_t elements; /* of a window */
    size_t outer;      /* the axes before this one lead from line to line */
    uint64_t length;   /* of a line */
} cut_t;

static shmds_status_t check_axes(const shmds_column_t *column, size_t ndim)
{
    if (column->ragged)
        return smd_fail(SHMDS_E_INVALID,
                        "column \"%s\" is ragged, so it has no windows; gather its rows instead",
                        column->name);
    if (ndim < 1 || ndim > column->ndim + 1)
        return smd_fail(SHMDS_E_INVALID,
                        "the window has %zu axes; for column \"%s\" give 1 to %zu, rows first",
                        ndim, column->name, column->ndim + 1);
    return SHMDS_OK;
}

/* A window that fits in the column cannot overflow, unless the column has no elements at all, and
 * then a factor of 0 makes up for it. */
static shmds_status_t measure(cut_t *cut, const uint64_t *shape)
{
    const shmds_column_t *column = &cut->read.column->info;
    uint64_t stride = 1;

    SMD_TRY(check_axes(column, cut->ndim));
    cut->elements = 1;
    for (size_t axis = column->ndim + 1; axis-- > 0;) {
        cut->limit[axis] = axis > 0 ? column->shape[axis - 1] : cut->read.dataset->directory->rows;
        cut->shape[axis] = axis < cut->ndim ? shape[axis] : cut->limit[axis];
        if (cut->shape[axis] > cut->limit[axis])
            return smd_fail(SHMDS_E_RANGE,
                            "a window of %" PRIu64 " along axis %zu does not fit in column \"%s\", "
                            "which has %" PRIu64 " there",
                            cut->shape[axis], axis, column->name, cut->limit[axis]);
        cut->stride[axis] = stride;
        stride *= cut->limit[axis];
        cut->elements *= cut->shape[axis];
    }
    return smd_read_measure(&cut->read, cut->count, cut->elements);
}

/* Axes that are taken whole join into longer lines. Rows stay apart in a shard, where they may be
 * on different hosts, and in a long window. */
static void find_lines(cut_t *cut)
{
    size_t axis = cut->ndim - 1;

    while (axis > 0 && cut->shape[axis] == cut->limit[axis])
        axis--;
    cut->outer = axis;
    cut->length = cut->shape[axis] * cut->stride[axis];
    bool is_long = cut->length > LONG_LINE && cut->stride[0] >= SHORT_LINE;
    if (axis == 0 && (is_long || !smd_dataset_is_whole(cut->read.dataset))) {
        cut->outer = 1;
        cut->length = cut->stride[0];
    }
}

static shmds_status_t check_starts(const cut_t *cut)
{
    const uint64_t *start = cut->starts;

    for (size_t window = 0; window < cut->count; window++)
        for (size_t axis = 0; axis < cut->ndim; axis++, start++)
            if (!smd_within(*start, cut->shape[axis], cut->limit[axis]))
                return smd_fail(SHMDS_E_RANGE,
                                "window %zu takes %" PRIu64 " from index %" PRIu64 " along axis "
                                "%zu, but column \"%s\" has %" PRIu64 " there",
                                window, cut->shape[axis], *start, axis, cut->read.column->name,
                                cut->limit[axis]);
    return SHMDS_OK;
}

/* The column's element at which a line of the result starts. The starts are the caller's memory,
 * so they are held within bounds even if another thread has changed them since the check. */
static uint64_t line_start(const cut_t *cut, uint64_t line)
{
    uint64_t lines = cut->elements / cut->length, element = 0;
    const uint64_t *start = cut->starts + line / lines * cut->ndim;

    for (size_t axis = 0; axis < cut->ndim; axis++)
        element += smd_min(start[axis], cut->limit[axis] - cut->shape[axis]) * cut->stride[axis];
    for (size_t axis = cut->outer; axis-- > 0; line /= cut->shape[axis])
        element += line % cut->shape[axis] * cut->stride[axis];
    return element;
}

/* Divides only once for all the lines along the last outer axis. */
static void list_lines(const cut_t *cut, uint64_t first, size_t count, uint64_t *index)
{
    uint64_t extent = cut->outer > 0 ? cut->shape[cut->outer - 1] : 1;
    uint64_t stride = cut->outer > 0 ? cut->stride[cut->outer - 1] : 0;

    for (size_t i = 0; i < count;) {
        uint64_t element = line_start(cut, first + i);
        size_t end = smd_min(count, i + extent - (first + i) % extent);

        for (; i < end; i++, element += stride)
            index[i] = element;
    }
}

static shmds_status_t cut_step(const void *context, uint64_t first, size_t count,
                               const shmds_progress_t *progress)
{
    const cut_t *cut = context;
    shmds_range_t resident = cut->read.dataset->directory->resident;
    uint64_t *index = malloc(count * sizeof *index);
    smd_delivery_t delivery = {.kind = SMD_LINES,
                               .index = index,
                               .count = count,
                               .length = cut->length,
                               .first = first * cut->length,
                               .elements = count * cut->length};

    if (index == NULL)
        return smd_fail_memory("the lines of a window");
    list_lines(cut, first, count, index);
    if (!smd_dataset_is_whole(cut->read.dataset))
        for (size_t i = 0; i < count; i++)
            delivery.remote |=
                index[i] - resident.first * cut->stride[0] >= resident.count * cut->stride[0];
    shmds_status_t status = smd_deliver(&cut->read, &delivery, progress);
    free(index);
    return status;
}

static void count_rows(const cut_t *cut)
{
    shmds_range_t resident = cut->read.dataset->directory->resident;
    uint64_t rows = cut->count * cut->shape[0], remote = rows;
    uint64_t per_row = cut->elements / cut->shape[0];

    for (size_t window = 0; window < cut->count; window++) {
        uint64_t start = cut->starts[window * cut->ndim];
        uint64_t from = smd_max(start, resident.first);
        uint64_t to = smd_min(start + cut->shape[0], resident.first + resident.count);

        remote -= to > from ? to - from : 0;
    }
    smd_read_count(&cut->read, (smd_traffic_t){rows, rows * per_row, remote, remote * per_row});
}

shmds_status_t shmds_windows(shmds_dataset_t *dataset, const char *column, const uint64_t *starts,
                             size_t count, const uint64_t *shape, size_t ndim, void *out,
                             size_t out_size, const shmds_gather_options_t *options)
{
    cut_t cut = {.starts = starts, .count = count, .ndim = ndim};

    SMD_REQUIRE(dataset);
    SMD_REQUIRE(column);
    SMD_REQUIRE(shape);
    if (count > 0)
        SMD_REQUIRE(starts);
    SMD_TRY(smd_read_open(&cut.read, dataset, column, options));
    SMD_TRY(measure(&cut, shape));
    SMD_TRY(check_starts(&cut));
    SMD_TRY(smd_read_into(&cut.read, count, out, out_size));
    if (cut.read.extent.elements == 0)
        return SHMDS_OK;
    find_lines(&cut);
    SMD_TRY(smd_run_steps(&cut.read, cut.read.extent.elements / cut.length, cut.length, cut_step,
                          &cut));
    count_rows(&cut);
    return SHMDS_OK;
}

shmds_status_t shmds_windows_size(shmds_dataset_t *dataset, const char *column, size_t count,
                                  const uint64_t *shape, size_t ndim,
                                  const shmds_gather_options_t *options, shmds_extent_t *out)
{
    cut_t cut = {.count = count, .ndim = ndim};

    SMD_REQUIRE(dataset);
    SMD_REQUIRE(column);
    SMD_REQUIRE(shape);
    SMD_REQUIRE(out);
    SMD_TRY(smd_read_open(&cut.read, dataset, column, options));
    SMD_TRY(measure(&cut, shape));
    *out = cut.read.extent;
    return SHMDS_OK;
}
