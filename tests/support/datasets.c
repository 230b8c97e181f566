#include "support/datasets.h"

#include "base/error.h"
#include "base/wait.h"
#include "segment/name.h"

static const shmds_column_spec_t column = {
    .struct_size = sizeof column, .name = "x", .dtype = "uint64"};

static shmds_status_t fill(shmds_draft_t *draft, uint64_t rows, uint64_t salt)
{
    shmds_buffers_t buffers;

    SMD_TRY(shmds_draft_buffers(draft, "x", &buffers));
    for (uint64_t row = 0; row < rows; row++)
        ((uint64_t *)buffers.data)[row] = salt + row;
    return SHMDS_OK;
}

shmds_status_t counting_define(shmds_draft_t *draft, uint64_t rows, uint64_t salt)
{
    SMD_TRY(shmds_draft_define(draft, rows, &column, 1));
    return fill(draft, rows, salt);
}

shmds_status_t counting_create(const char *name, uint64_t rows, uint64_t salt,
                               const shmds_create_options_t *options, shmds_dataset_t **out)
{
    shmds_draft_t *draft;

    SMD_TRY(shmds_build(name, rows, &column, 1, options, &draft));
    shmds_status_t status = fill(draft, rows, salt);
    if (status == SHMDS_OK)
        status = shmds_draft_seal(draft, out);
    shmds_draft_release(draft);
    return status;
}

bool counting_is_intact(shmds_dataset_t *dataset, uint64_t salt)
{
    shmds_view_t *view;
    uint64_t row = 0, rows = shmds_row_count(dataset);

    if (shmds_view(dataset, "x", &view) != SHMDS_OK)
        return false;
    for (const uint64_t *values = shmds_view_data(view); row < rows && values[row] == salt + row;)
        row++;
    shmds_view_release(view);
    return row == rows;
}

const char *segment_path(const char *name)
{
    static smd_name_t resolved;

    return smd_name_resolve(name, NULL, &resolved) == SHMDS_OK ? resolved.path : "";
}

bool await_count(_Atomic int *counter, int value)
{
    smd_poll_t poll = {0};

    for (double deadline = smd_now() + 60; *counter < value && smd_now() < deadline;)
        smd_poll_pause(&poll);
    return *counter >= value;
}
