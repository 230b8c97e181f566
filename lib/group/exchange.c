/* Exchanges that carry every rank's status, over either kind of channel. */
#include "base/checked.h"
#include "base/fork.h"
#include "group/internal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Whatever the channel delivered, a rank must get back its own status and its own bytes. */
static bool restore_own_message(smd_bundle_t *all, uint32_t rank, const smd_message_t *sent)
{
    if (smd_bundle_status(all, rank) != sent->head.status ||
        all->index[rank].size != sent->head.size)
        return false;
    if (sent->head.size > 0)
        memcpy((void *)all->index[rank].bytes, sent->bytes, sent->head.size);
    return true;
}

static shmds_status_t use_channel(shmds_group_t *group, const smd_message_t *mine,
                                  smd_bundle_t *all, const shmds_progress_t *progress)
{
    if (group->end_reason[0] != '\0' && mine->head.status != SHMDS_OK)
        return (shmds_status_t)mine->head.status;
    if (group->end_reason[0] != '\0')
        return smd_fail(SHMDS_E_PEER, "the group ended earlier, so join a new one: %s",
                        group->end_reason);
    shmds_status_t status = group->channel->exchange(group->channel, mine, all, progress);
    if (status == SHMDS_OK &&
        !(smd_bundle_index(all) && restore_own_message(all, group->rank, mine)))
        status = smd_fail(SHMDS_E_FORMAT, "the group's messages arrived damaged");
    if (status != SHMDS_OK)
        snprintf(group->end_reason, sizeof group->end_reason, "%s", shmds_last_error());
    return status;
}

static bool is_unanimous(const smd_bundle_t *all)
{
    for (uint32_t rank = 1; rank < all->ranks; rank++)
        if (smd_bundle_status(all, rank) != smd_bundle_status(all, 0) ||
            all->index[rank].size != all->index[0].size ||
            memcmp(all->index[rank].bytes, all->index[0].bytes, all->index[0].size) != 0)
            return false;
    return true;
}

static shmds_status_t fail_as(const shmds_group_t *group, const smd_bundle_t *all, uint32_t rank)
{
    shmds_status_t status = smd_failure(smd_bundle_status(all, rank));
    int length = (int)smd_min(all->index[rank].size, SMD_MESSAGE_SIZE);
    const char *reason = all->index[rank].bytes;

    if (is_unanimous(all))
        return smd_fail(status, "%.*s", length, reason);
    if (group->host_of == NULL)
        return smd_fail(status, "rank %u: %.*s", rank, length, reason);
    return smd_fail(status, "rank %u on %s: %.*s", rank, group->hosts[group->host_of[rank]].name,
                    length, reason);
}

static shmds_status_t exchange(shmds_group_t *group, const smd_message_t *mine, smd_bundle_t *all,
                               const shmds_progress_t *progress)
{
    if (group->generation != smd_fork_generation())
        return smd_fail(SHMDS_E_INVALID, "a forked child is not a rank of its parent's group; it "
                                         "can open the group's datasets by name");
    if (atomic_flag_test_and_set(&group->busy))
        return smd_fail(SHMDS_E_INVALID, "another collective call is using this group; make them "
                                         "one at a time, or join a group for each thread");
    shmds_status_t status = use_channel(group, mine, all, progress);
    atomic_flag_clear(&group->busy);
    for (uint32_t rank = 0; status == SHMDS_OK && rank < group->size; rank++)
        if (smd_bundle_status(all, rank) != SHMDS_OK)
            status = fail_as(group, all, rank);
    return status;
}

static shmds_status_t check_message_size(size_t size)
{
    if (size > SMD_MAX_MESSAGE)
        return smd_fail(SHMDS_E_INVALID, "a rank can send at most %zu bytes at once, not %zu",
                        SMD_MAX_MESSAGE, size);
    return SHMDS_OK;
}

shmds_status_t smd_group_allgatherv(shmds_group_t *group, shmds_status_t status, const void *mine,
                                    size_t size, smd_bytes_t **all,
                                    const shmds_progress_t *progress)
{
    smd_message_t message = {{SHMDS_OK, (uint32_t)size}, mine};
    smd_bundle_t bundle = {.ranks = group->size};
    char reason[SMD_MESSAGE_SIZE]; /* a copy: a callback may call the library */

    if (status == SHMDS_OK)
        status = check_message_size(size);
    if (status != SHMDS_OK) {
        snprintf(reason, sizeof reason, "%s", shmds_last_error());
        message = (smd_message_t){{status, (uint32_t)strlen(reason)}, reason};
    }
    status = exchange(group, &message, &bundle, progress);
    if (status == SHMDS_OK)
        *all = bundle.index;
    else
        free(bundle.index);
    return status;
}

static shmds_status_t check_sizes(const smd_bytes_t *all, uint32_t ranks)
{
    for (uint32_t rank = 1; rank < ranks; rank++)
        if (all[rank].size != all[0].size)
            return smd_fail(SHMDS_E_INVALID,
                            "rank 0 sent %zu bytes and rank %u sent %zu; every rank must make the "
                            "same collective calls in the same order",
                            all[0].size, rank, all[rank].size);
    return SHMDS_OK;
}

shmds_status_t smd_group_allgather(shmds_group_t *group, shmds_status_t status, const void *mine,
                                   size_t size, void **all, const shmds_progress_t *progress)
{
    smd_bytes_t *index;

    SMD_TRY(smd_group_allgatherv(group, status, mine, size, &index, progress));
    status = check_sizes(index, group->size);
    if (status != SHMDS_OK) {
        free(index);
        return status;
    }
    /* All sizes are equal, so the index is not needed. Move the bytes over it, without gaps. */
    const uint8_t *first = index[0].bytes;
    size_t stride = smd_message_padded_size((smd_head_t){.size = (uint32_t)size});
    for (uint32_t rank = 0; rank < group->size; rank++)
        memmove((uint8_t *)index + rank * size, first + rank * stride, size);
    *all = index;
    return SHMDS_OK;
}

shmds_status_t smd_group_agree(shmds_group_t *group, shmds_status_t status,
                               const shmds_progress_t *progress)
{
    void *all;

    SMD_TRY(smd_group_allgather(group, status, NULL, 0, &all, progress));
    free(all);
    return SHMDS_OK;
}

/* An exchange reads its message twice, so it needs a copy that the caller cannot change. */
static shmds_status_t copy_message(const void *mine, size_t size, void **copy)
{
    SMD_TRY(check_message_size(size));
    *copy = malloc(size);
    if (*copy == NULL)
        return smd_fail_memory("the group's messages");
    memcpy(*copy, mine, size);
    return SHMDS_OK;
}

shmds_status_t shmds_group_allgather(shmds_group_t *group, const void *mine, size_t size, void *all,
                                     size_t all_size, const shmds_progress_t *progress)
{
    shmds_status_t status = SHMDS_OK;
    void *copy = NULL, *gathered;

    SMD_REQUIRE(group);
    if (size > 0 && (mine == NULL || all == NULL))
        status = smd_fail(SHMDS_E_INVALID, "%s: `mine` and `all` must not be NULL", __func__);
    else if (size > all_size / group->size)
        status = smd_fail(SHMDS_E_INVALID, "%zu bytes from each of %u ranks do not fit in %zu",
                          size, group->size, all_size);
    else if (size > 0)
        status = copy_message(mine, size, &copy);
    status = smd_group_allgather(group, status, copy, size, &gathered, progress);
    free(copy);
    SMD_TRY(status);
    if (size > 0 && all != NULL)
        memcpy(all, gathered, size * group->size);
    free(gathered);
    return SHMDS_OK;
}
