/* Learning every rank's columns and rows, and checking that they fit together. */
#include "build/shares.h"

#include "base/checked.h"
#include "base/error.h"
#include "format/directory.h"
#include "group/group.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* An offer as it is sent. A rank with columns adds the directory that they would have alone. */
typedef struct {
    uint64_t room;
    uint64_t brings_data;
    uint8_t directory[];
} notice_t;

static shmds_status_t write_notice(const smd_offer_t *offer, notice_t **out, size_t *size)
{
    smd_plan_t plan = {.rows = offer->rows,
                       .resident = {0, offer->rows},
                       .copies.copy_count = 1,
                       .columns = offer->columns,
                       .column_count = offer->count};
    smd_layout_t *layout = NULL;

    if (offer->count > 0)
        SMD_TRY(smd_layout_plan(&plan, &layout));
    *size = sizeof(notice_t) + (layout != NULL ? smd_directory_encode(layout, NULL) : 0);
    notice_t *notice = *out = calloc(1, *size);
    if (notice != NULL && layout != NULL)
        smd_directory_encode(layout, notice->directory);
    smd_layout_free(layout);
    if (notice == NULL)
        return smd_fail_memory("a list of columns");
    notice->room = offer->room;
    for (size_t i = 0; i < offer->count; i++)
        notice->brings_data |= offer->columns[i].data != NULL;
    return SHMDS_OK;
}

typedef struct {
    char text[SMD_MESSAGE_SIZE / 3];
} summary_t;

/* Such as "X" of ragged uint8 (28, 28). */
static summary_t summarise(const shmds_column_t *column)
{
    summary_t out;
    size_t used = (size_t)snprintf(out.text, sizeof out.text, "\"%.100s\" of %s%s (", column->name,
                                   column->ragged ? "ragged " : "", column->dtype);

    for (size_t axis = 0; axis < column->ndim && used < sizeof out.text - 32; axis++)
        used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%" PRIu64,
                                 axis > 0 ? ", " : "", column->shape[axis]);
    snprintf(out.text + used, sizeof out.text - used, ")");
    return out;
}

static bool are_alike(const shmds_column_t *a, const shmds_column_t *b)
{
    return strcmp(a->name, b->name) == 0 && strcmp(a->dtype, b->dtype) == 0 &&
           a->ragged == b->ragged && a->ndim == b->ndim &&
           memcmp(a->shape, b->shape, a->ndim * sizeof *a->shape) == 0;
}

static shmds_status_t check_alike(const smd_shares_t *shares, uint32_t first,
                                  const smd_layout_t *theirs, uint32_t rank)
{
    static const char fix[] = "all ranks need the same columns in the same order";
    const smd_layout_t *model = shares->model;

    if (theirs->column_count != model->column_count)
        return smd_fail(SHMDS_E_INVALID, "rank %u has %zu columns but rank %u has %zu; %s", first,
                        model->column_count, rank, theirs->column_count, fix);
    for (size_t i = 0; i < model->column_count; i++)
        if (!are_alike(&model->columns[i].info, &theirs->columns[i].info))
            return smd_fail(SHMDS_E_INVALID, "column %zu is %s on rank %u but %s on rank %u; %s", i,
                            summarise(&model->columns[i].info).text, first,
                            summarise(&theirs->columns[i].info).text, rank, fix);
    if (!shares->from_parts && theirs->rows != model->rows)
        return smd_fail(SHMDS_E_INVALID,
                        "rank %u has %" PRIu64 " rows but rank %u has %" PRIu64
                        "; all ranks must describe the same whole dataset",
                        first, model->rows, rank, theirs->rows);
    return SHMDS_OK;
}

static shmds_status_t read_directory(smd_bytes_t sent, smd_layout_t **out)
{
    return smd_directory_decode(((const notice_t *)sent.bytes)->directory,
                                sent.size - sizeof(notice_t), INT64_MAX, out);
}

static shmds_status_t adopt_model(smd_shares_t *shares, smd_bytes_t sent)
{
    SMD_TRY(read_directory(sent, &shares->model));
    size_t count = shares->column_count = shares->model->column_count;
    shares->columns = calloc(count, sizeof *shares->columns);
    shares->rank_marks =
        calloc((shmds_group_size(shares->group) + 1) * (count + 1), sizeof(uint64_t));
    if (shares->columns == NULL || shares->rank_marks == NULL)
        return smd_fail_memory("a list of columns");
    for (size_t i = 0; i < count; i++) {
        const shmds_column_t *info = &shares->model->columns[i].info;
        shares->columns[i] = (shmds_column_spec_t){.name = info->name,
                                                   .dtype = info->dtype,
                                                   .ndim = info->ndim,
                                                   .shape = info->shape,
                                                   .ragged = info->ragged};
    }
    return SHMDS_OK;
}

/* Sets the mark at the end of a rank's rows. `theirs` is NULL if it offers nothing. A part without
 * missing elements needs no mask of its own. */
static shmds_status_t add_rank(smd_shares_t *shares, uint32_t rank, const smd_layout_t *theirs)
{
    size_t count = shares->column_count;
    uint64_t *start = shares->rank_marks + rank * (count + 1), *end = start + count + 1;
    shmds_range_t even = smd_range_split((shmds_range_t){0, shares->model->rows}, rank,
                                         shmds_group_size(shares->group));

    for (size_t i = 0; i <= count; i++) {
        uint64_t brought = 0;
        if (theirs != NULL)
            brought = i < count ? theirs->columns[i].info.entries : theirs->rows;
        if (!smd_add(start[i], shares->from_parts ? brought : even.count, &end[i]))
            return smd_fail(SHMDS_E_INVALID, "the parts have too many rows together");
        if (i < count) {
            shares->columns[i].masked |= theirs != NULL && theirs->columns[i].info.masked;
            shares->columns[i].entries = end[i];
        }
    }
    shares->rows = end[count];
    return SHMDS_OK;
}

static shmds_status_t add_ranks(smd_shares_t *shares, const smd_bytes_t *all, uint32_t first)
{
    shmds_status_t status = SHMDS_OK;

    for (uint32_t rank = 0; rank < shmds_group_size(shares->group) && status == SHMDS_OK; rank++) {
        smd_layout_t *theirs = NULL;
        if (all[rank].size > sizeof(notice_t))
            status = read_directory(all[rank], &theirs);
        if (theirs != NULL)
            status = check_alike(shares, first, theirs, rank);
        if (status == SHMDS_OK)
            status = add_rank(shares, rank, theirs);
        smd_layout_free(theirs);
    }
    return status;
}

static shmds_status_t read_notices(smd_shares_t *shares, smd_scope_t scope, const smd_bytes_t *all)
{
    shmds_group_t *group = shares->group;
    uint32_t size = shmds_group_size(group), first = size;

    shares->from_parts = scope == SMD_OF_PART;
    for (uint32_t rank = size; rank-- > 0;) {
        if (all[rank].size < sizeof(notice_t))
            return smd_fail(SHMDS_E_INVALID, "rank %u is making another collective call", rank);
        if (all[rank].size > sizeof(notice_t))
            first = rank;
        if (scope == SMD_OF_EITHER && ((const notice_t *)all[rank].bytes)->brings_data)
            shares->from_parts = true;
    }
    if (first == size)
        return smd_fail(SHMDS_E_INVALID, "no rank has any columns; at least one must pass them");
    if ((shares->rooms = calloc(shmds_group_host_count(group), sizeof(uint64_t))) == NULL)
        return smd_fail_memory("a list of hosts");
    for (uint32_t host = 0; host < shmds_group_host_count(group); host++)
        shares->rooms[host] =
            ((const notice_t *)all[smd_group_host_at(group, host)->leader].bytes)->room;
    SMD_TRY(adopt_model(shares, all[first]));
    return add_ranks(shares, all, first);
}

shmds_status_t smd_shares_survey(smd_shares_t *shares, shmds_status_t status, smd_scope_t scope,
                                 const smd_offer_t *offer, const shmds_progress_t *progress)
{
    notice_t *notice = NULL;
    smd_bytes_t *all = NULL;
    size_t size = 0;

    if (status == SHMDS_OK)
        status = write_notice(offer, &notice, &size);
    status = smd_group_allgatherv(shares->group, status, notice, size, &all, progress);
    if (status == SHMDS_OK)
        status = read_notices(shares, scope, all);
    free(notice);
    free(all);
    return status;
}

void smd_shares_free(smd_shares_t *shares)
{
    smd_layout_free(shares->model);
    free(shares->columns);
    free(shares->rooms);
    free(shares->rank_marks);
    free(shares->host_marks);
}

smd_share_t smd_share_of_rank(const smd_shares_t *shares, uint32_t rank)
{
    const uint64_t *start = shares->rank_marks + rank * (shares->column_count + 1);

    return (smd_share_t){start, start + shares->column_count + 1};
}

smd_share_t smd_share_of_host(const smd_shares_t *shares, uint32_t host)
{
    size_t width = shares->column_count + 1;

    if (shares->host_marks == NULL)
        return (smd_share_t){shares->rank_marks,
                             shares->rank_marks + shmds_group_size(shares->group) * width};
    return (smd_share_t){shares->host_marks + host * width,
                         shares->host_marks + (host + 1) * width};
}

shmds_range_t smd_share_rows(const smd_shares_t *shares, smd_share_t share)
{
    uint64_t first = share.start[shares->column_count];

    return (shmds_range_t){first, share.end[shares->column_count] - first};
}

shmds_range_t smd_range_split(shmds_range_t range, uint32_t index, uint32_t count)
{
    uint64_t least = range.count / count, extra = range.count % count;

    return (shmds_range_t){range.first + index * least + smd_min(index, extra),
                           least + (index < extra)};
}
