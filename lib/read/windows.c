/* Boxes cut from a column. A box is a set of lines: runs of elements that lie together. */
#include "base/checked.h"
#include "base/error.h"
#include "read/deliver.h"
#include "read/steps.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_AXES = SHMDS_MAX_DIMS + 1,
    LONG_LINE = 1 << 20, /* elements; a line is never divided between steps or threads */
    SHORT_LINE = 64      /* below this, listing a line costs more than copying it */
};

/* Axis 0 is the rows. Everything counts elements. */
typedef struct {
    smd_read_t read;
    uint64_t *starts; /* a copy, since another thread could change the caller's */
    size_t count;
    size_t ndim;
    uint64_t shape[MOST_AXES];
    uint64_t limit[MOST_AXES]; /* the column's extents */
    uint64_t stride[MOST_AXES];
    uint64_t elements;                 /* of a window */
    size_t outer;                      /* the axes before this one lead from line to line */
    uint64_t length;                   /* of a line */
    _Atomic uint64_t *remote_elements; /* the steps' sum */
} cut_t;

static shmds_status_t check_axes(const shmds_column_t *column, size_t ndim)
{
    if (smd_type_is_string(column->type))
        return smd_fail(SHMDS_E_INVALID,
                        "column \"%s\" is %s, so it has no windows; gather its rows instead",
                        column->name, column->dtype);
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

/* No product overflows for a window that fits in the column, with one exception: in a column
 * without elements it may, but it is then multiplied by 0. */
static shmds_status_t measure(cut_t *cut, const uint64_t *shape)
{
    const shmds_column_t *column = cut->read.column.info;
    uint64_t stride = 1;

    SMD_TRY(check_axes(column, cut->ndim));
    cut->elements = 1;
    for (size_t axis = column->ndim + 1; axis-- > 0;) {
        cut->limit[axis] = axis > 0 ? column->shape[axis - 1] : cut->read.column.rows;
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
    if (cut->read.options.features != NULL && cut->shape[column->ndim] != cut->limit[column->ndim])
        return smd_fail(SHMDS_E_INVALID,
                        "`features` choose from the last axis of column \"%s\", which this window "
                        "cuts; leave that axis out of its shape",
                        column->name);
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
    if (axis == 0 && (is_long || !smd_column_is_all_local(&cut->read.column))) {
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
                                window, cut->shape[axis], *start, axis, cut->read.column.info->name,
                                cut->limit[axis]);
    return SHMDS_OK;
}

/* The column's element at which a line of the result starts. */
static uint64_t line_start(const cut_t *cut, uint64_t line)
{
    uint64_t lines = cut->elements / cut->length, element = 0;
    const uint64_t *start = cut->starts + line / lines * cut->ndim;

    for (size_t axis = 0; axis < cut->ndim; axis++)
        element += start[axis] * cut->stride[axis];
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
    smd_traffic_t traffic = {0};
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
    shmds_status_t status = smd_deliver(&cut->read, &delivery, progress, &traffic);
    *cut->remote_elements += traffic.remote_elements;
    free(index);
    return status;
}

static shmds_status_t cut_windows(cut_t *cut, void *out, size_t out_size)
{
    uint64_t elements; /* as stored */

    SMD_TRY(check_starts(cut));
    SMD_TRY(smd_read_into(&cut->read, cut->count, out, out_size));
    if (cut->read.extent.elements == 0)
        return SHMDS_OK;
    elements = cut->count * cut->elements;
    find_lines(cut);
    SMD_TRY(smd_run_steps(&cut->read, elements / cut->length, cut->length, cut_step, cut));

    uint64_t per_row = cut->elements / cut->shape[0], remote = *cut->remote_elements;
    smd_read_count(&cut->read,
                   (smd_traffic_t){elements / per_row, elements, remote / per_row, remote});
    return SHMDS_OK;
}

shmds_status_t shmds_windows(shmds_dataset_t *dataset, const char *column, const uint64_t *starts,
                             size_t count, const uint64_t *shape, size_t ndim, void *out,
                             size_t out_size, const shmds_gather_options_t *options)
{
    _Atomic uint64_t remote_elements = 0;
    cut_t cut = {.count = count, .ndim = ndim, .remote_elements = &remote_elements};
    void *storage = NULL;

    SMD_REQUIRE(dataset);
    SMD_REQUIRE(column);
    SMD_REQUIRE(shape);
    if (count > 0)
        SMD_REQUIRE(starts);
    SMD_TRY(smd_read_open(&cut.read, dataset, column, options));
    SMD_TRY(measure(&cut, shape));
    if ((cut.starts = reallocarray(NULL, smd_max(count, 1), ndim * sizeof *starts)) == NULL)
        return smd_fail_memory("the starts of windows");
    if (count > 0)
        memcpy(cut.starts, starts, count * ndim * sizeof *starts);
    shmds_status_t status =
        smd_read_detach_windows(&cut.read, cut.shape, cut.read.column.info->ndim + 1, &storage);
    if (status == SHMDS_OK)
        status = cut_windows(&cut, out, out_size);
    free(storage);
    free(cut.starts);
    return status;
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
