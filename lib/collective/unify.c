/* Giving the parts that the ranks have appended the same string widths, category labels and time
 * zones. Every rank joins all ranks' columns in rank order, as blocks without rows, and so gets the
 * same result. */
#include "collective/collective.h"
#include "format/encoding.h"
#include "group/group.h"

#include <stdlib.h>
#include <string.h>

/* After the directory each column has a text with its NUL: "=" and its zone, or else nothing. */
typedef struct {
    uint64_t directory_size;
    uint8_t directory[];
} message_t;

/* Returns the size, and writes over that many zeros unless `out` is NULL. */
static size_t write_zones(const smd_appended_t *appended, size_t count, char *out)
{
    size_t size = 0;

    for (size_t i = 0; i < count; i++) {
        const char *zone = smd_appended_zone(appended, i);

        if (zone != NULL && out != NULL) {
            out[size] = '=';
            memcpy(out + size + 1, zone, strlen(zone) + 1);
        }
        size += zone != NULL ? strlen(zone) + 2 : 1;
    }
    return size;
}

static shmds_status_t write_columns(smd_appended_t *appended, message_t **message, size_t *size)
{
    smd_directory_t *directory;
    smd_plan_t plan;

    SMD_TRY(smd_appended_describe(appended, &plan));
    if (plan.column_count == 0)
        return SHMDS_OK;
    plan.mirrors.count = 1;
    SMD_TRY(smd_directory_plan(&plan, &directory));
    size_t directory_size = smd_directory_encode(directory, NULL);
    *size = sizeof(message_t) + directory_size + write_zones(appended, plan.column_count, NULL);
    if ((*message = calloc(1, *size)) != NULL) {
        (*message)->directory_size = smd_directory_encode(directory, (*message)->directory);
        write_zones(appended, plan.column_count, (char *)(*message)->directory + directory_size);
    }
    smd_directory_free(directory);
    return *message != NULL ? SHMDS_OK : smd_fail_memory("a list of columns");
}

static shmds_status_t join_columns(smd_appended_t *joined, smd_bytes_t sent, uint32_t rank)
{
    const message_t *message = sent.bytes;
    const char *end = (const char *)sent.bytes + sent.size;
    shmds_status_t status = SHMDS_OK;
    smd_directory_t *theirs;

    if (sent.size <= sizeof *message || message->directory_size >= sent.size - sizeof *message ||
        end[-1] != '\0')
        return smd_fail(SHMDS_E_INVALID, "rank %u is making another collective call", rank);
    const char *zone = (const char *)message->directory + message->directory_size;
    SMD_TRY(smd_directory_decode(message->directory, message->directory_size, INT64_MAX, &theirs));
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
        if (status == SHMDS_OK && zone < end && *zone != '\0')
            status = smd_appended_set_zone(joined, info->name, zone + 1);
        zone += zone < end ? strlen(zone) + 1 : 0;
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
    SMD_TRY(smd_appended_new(smd_collective_budget(collective), &joined));
    for (uint32_t rank = first; rank < ranks && status == SHMDS_OK; rank++)
        if (all[rank].size > 0)
            status = join_columns(joined, all[rank], rank);
    if (status == SHMDS_OK)
        status = smd_appended_take(joined, own);
    if (status == SHMDS_OK)
        status = smd_appended_add_zones(joined, &draft->attrs);
    draft->appended = joined;
    smd_appended_free(own);
    return status;
}

shmds_status_t smd_collective_unify(shmds_draft_t *draft, shmds_status_t status)
{
    message_t *message = NULL;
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
