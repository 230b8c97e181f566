#include "base/fork.h"
#include "base/options.h"
#include "group/internal.h"

#include <stdlib.h>

static shmds_status_t connect_ranks(shmds_group_t *group, const shmds_group_options_t *options,
                                    const smd_launch_t *launch)
{
    group->references = 1;
    group->rank = launch->rank;
    group->size = launch->size;
    group->generation = smd_fork_generation();
    atomic_flag_clear(&group->busy);
    if (options->allgather != NULL || launch->size == 1)
        SMD_TRY(smd_channel_callback(options, launch->size, &group->channel));
    else
        SMD_TRY(smd_channel_folder(options, launch, &group->channel));
    return smd_group_find_hosts(group, &options->progress);
}

shmds_status_t shmds_group_join(const shmds_group_options_t *options, shmds_group_t **out)
{
    shmds_group_options_t own;
    smd_launch_t launch;

    SMD_REQUIRE(out);
    SMD_TRY(SMD_IMPORT(&own, options));
    if (own.allgather != NULL && own.size == 0)
        return smd_fail(SHMDS_E_INVALID, "a group with an `allgather` needs its `rank` and `size`");
    SMD_TRY(smd_launch_find(&own, &launch));
    shmds_group_t *group = calloc(1, sizeof *group);
    if (group == NULL)
        return smd_fail_memory("a group");

    shmds_status_t status = connect_ranks(group, &own, &launch);
    if (status == SHMDS_OK)
        *out = group;
    else
        shmds_group_release(group);
    return status;
}

shmds_group_t *smd_group_retain(shmds_group_t *group)
{
    group->references++;
    return group;
}

void shmds_group_release(shmds_group_t *group)
{
    if (group == NULL || --group->references > 0)
        return;
    if (group->channel != NULL)
        group->channel->close(group->channel);
    free(group->hosts);
    free(group->host_of);
    free(group);
}

uint32_t shmds_group_rank(const shmds_group_t *group)
{
    return group != NULL ? group->rank : 0;
}

uint32_t shmds_group_size(const shmds_group_t *group)
{
    return group != NULL ? group->size : 0;
}

uint32_t shmds_group_local_rank(const shmds_group_t *group)
{
    return group != NULL ? group->local_rank : 0;
}

uint32_t shmds_group_local_size(const shmds_group_t *group)
{
    return group != NULL ? group->hosts[shmds_group_host(group)].rank_count : 0;
}

uint32_t shmds_group_host(const shmds_group_t *group)
{
    return group != NULL ? group->host_of[group->rank] : 0;
}

uint32_t shmds_group_host_count(const shmds_group_t *group)
{
    return group != NULL ? group->host_count : 0;
}
