/* Host names, boot ids and device numbers all repeat between containers or cloned machines, so the
 * ranks test the segment folder itself. Each tries to make a symbolic link of the same name there,
 * with its rank as the target. In each folder one rank wins. Ranks that read the same winner share
 * the folder. */
#include "base/system.h"
#include "group/files.h"
#include "group/internal.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PROBE_PREFIX "shmds-probe-"

typedef struct {
    uint32_t winner;
    char name[SMD_HOST_NAME_SIZE];
} finding_t;

static shmds_status_t name_probe(shmds_group_t *group, const shmds_progress_t *progress, char *path)
{
    uint64_t mine = 0;
    void *all;

    SMD_TRY(smd_group_allgather(group, smd_random(&mine, sizeof mine), &mine, sizeof mine, &all,
                                progress));
    snprintf(path, PATH_MAX, "%s/" PROBE_PREFIX "%016" PRIx64, smd_segment_folder(),
             *(uint64_t *)all);
    free(all);
    return SHMDS_OK;
}

static shmds_status_t probe(const char *path, uint32_t rank, uint32_t *winner)
{
    char mine[16], found[16] = "";

    snprintf(mine, sizeof mine, "%u", rank);
    bool has_won = symlink(mine, path) == 0;
    if ((!has_won && errno != EEXIST) || readlink(path, found, sizeof found - 1) < 0)
        return smd_fail_errno("point SHMDS_DIR at a writable tmpfs; cannot make %s", path);
    if (has_won) /* remove old probes, of jobs that were killed at this point */
        smd_folder_sweep(smd_segment_folder(), PROBE_PREFIX, smd_segment_folder());
    *winner = (uint32_t)strtoul(found, NULL, 10);
    return SHMDS_OK;
}

/* Numbers the hosts in the order of their lowest ranks. host_of[winner] is set first, so that the
 * host's other ranks can look the number up. */
static shmds_status_t number_hosts(shmds_group_t *group, const finding_t *findings,
                                   uint32_t *host_of)
{
    memset(host_of, 0xff, group->size * sizeof *host_of);
    for (uint32_t rank = 0; rank < group->size; rank++) {
        uint32_t winner = findings[rank].winner;
        if (winner >= group->size || findings[winner].winner != winner)
            return smd_fail(SHMDS_E_FORMAT, "rank %u's probe of its segment folder is damaged",
                            rank);
        if (host_of[winner] == UINT32_MAX) {
            host_of[winner] = group->host_count++;
            smd_host_t *host = &group->hosts[host_of[winner]];
            host->leader = rank;
            memcpy(host->name, findings[rank].name, sizeof host->name - 1);
        }
        host_of[rank] = host_of[winner];
        if (rank == group->rank)
            group->local_rank = group->hosts[host_of[rank]].rank_count;
        group->hosts[host_of[rank]].rank_count++;
    }
    return SHMDS_OK;
}

shmds_status_t smd_group_find_hosts(shmds_group_t *group, const shmds_progress_t *progress)
{
    char path[PATH_MAX];
    finding_t mine = {0};
    void *findings = NULL;

    SMD_TRY(name_probe(group, progress, path));
    gethostname(mine.name, sizeof mine.name - 1);
    uint32_t *host_of = malloc(group->size * sizeof *host_of);
    group->hosts = calloc(group->size, sizeof *group->hosts);
    shmds_status_t status = SHMDS_OK;
    if (host_of == NULL || group->hosts == NULL)
        status = smd_fail_memory("a group");
    else if (group->size > 1)
        status = probe(path, group->rank, &mine.winner);

    status = smd_group_allgather(group, status, &mine, sizeof mine, &findings, progress);
    unlink(path); /* by every rank, in case the winner has died */
    if (status == SHMDS_OK && host_of != NULL && group->hosts != NULL)
        status = number_hosts(group, findings, host_of);
    free(findings);
    group->host_of = host_of;
    return status;
}

const smd_host_t *smd_group_host_at(const shmds_group_t *group, uint32_t host)
{
    return &group->hosts[host];
}

uint32_t smd_group_host_of(const shmds_group_t *group, uint32_t rank)
{
    return group->host_of[rank];
}
