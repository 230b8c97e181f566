/* Giving the parts that the ranks have appended the same string widths and category labels. Every
 * rank joins all ranks' columns in rank order, as blocks without rows, and so gets the same result.
 */
#include "collective/collective.h"
#include "format/encoding.h"
#include "group/group.h"

#include <stdlib.h>

static shmds_status_t write_columns(smd_appended_t *appended, uint8_t **message, size_t *size)
{
    smd_directory_t *directory;
    smd_plan_t plan;

    SMD_TRY(smd_appended_describe(appended, &plan));
    if (plan.column_count == 0)
        return SHMDS_OK;
    plan.mirrors.count = 1;
    SMD_TRY(smd_directory_plan(&plan, &directory));
    *size = smd_directory_encode(directory, NULL);
    if ((*message = calloc(1, *size)) != NULL)
        smd_directory_encode(directory, *message);
    smd_directory_free(directory);
    return *message != NULL ? SHMDS_OK : smd_fail_memory("a list of columns");
}

static shmds_status_t join_columns(smd_appended_t *joined, smd_bytes_t sent, uint32_t rank)
{
    shmds_status_t status = SHMDS_OK;
    smd_directory_t *theirs;

    SMD_TRY(smd_directory_decode(sent.bytes, sent.size, INT64_MAX, &theirs));
    for (size_t i = 0; i < theirs->column_count && status == SHMDS_OK; i++) {
        const shmds_column_t *info = &theirs->columns[i].info;
        shmds_column_spec_t spec = {.name = info->name,
                                    .dtype = info->dtype,
                                    .ndim = info->ndim,
                                    .shape = info->shape,
                                    .masked = info->masked,
                                    .ragged = info->ragged,
                                    .missing_as_nan = info->missing_as_nan,
                                    .categories = info->categories};
        status = smd_appended_add(joined, 0, &spec, 1, NULL);
    }
    smd_directory_free(theirs);
    return status == SHMDS_OK
               ? status
               : smd_fail(status, "the part of rank %u does not fit: %s", rank, shmds_last_error());
}

static shmds_status_t join_all(shmds_draft_t *draft, const smd_bytes_t *all)
{
    const smd_collective_t *collective = draft->collective;
    smd_appended_t *own = draft->appended, *joined;
    uint32_t ranks = shmds_group_size(collective->group), first = 0;
    shmds_status_t status = SHMDS_OK;

    while (first < ranks && all[first].size == 0)
        first++;
    if (first == ranks)
        return smd_fail(SHMDS_E_INVALID,
                        "the draft of \"%s\" has no columns, and no rank has appended any; call "
                        "shmds_draft_define on every rank, or append the ranks' parts",
                        collective->name.name);
    SMD_TRY(smd_appended_add_zones(own, &draft->attrs));
    SMD_TRY(smd_appended_new(smd_collective_budget(collective), &joined));
    for (uint32_t rank = first; rank < ranks && status == SHMDS_OK; rank++)
        if (all[rank].size > 0)
            status = join_columns(joined, all[rank], rank);
    if (status == SHMDS_OK)
        status = smd_appended_take(joined, own);
    draft->appended = joined;
    smd_appended_free(own);
    return status;
}

shmds_status_t smd_collective_unify(shmds_draft_t *draft, shmds_status_t status)
{
    uint8_t *message = NULL;
    smd_bytes_t *all = NULL;
    size_t size = 0;

    if (status == SHMDS_OK && draft->appended != NULL)
        status = write_columns(draft->appended, &message, &size);
    status = smd_group_allgatherv(draft->collective->group, status, message, size, &all,
                                  &draft->progress);
    if (status == SHMDS_OK && draft->appended != NULL)
        status = join_all(draft, all);
    free(message);
    free(all);
    return status;
}
