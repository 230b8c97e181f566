/* Taking a name on all of a group's hosts, or finding the dataset there already.
 *
 * A claim is never kept while waiting for someone else's. Two groups that each won the name on one
 * host would otherwise wait for each other for ever. */
#include "base/error.h"
#include "base/wait.h"
#include "build/joint.h"
#include "build/once.h"
#include "cluster/peers.h"
#include "format/directory.h"
#include "group/group.h"
#include "segment/lock.h"
#include "segment/reap.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A shard's servers keep its name for a moment after its last holder has gone, so a shard in the
 * way is an error only after this many tries. */
#define PATIENT_TRIES 5

typedef enum {
    FREE,
    FOUND, /* the dataset that was asked for */
    OTHER  /* another, which may be about to go */
} state_t;

typedef struct {
    uint64_t state;
    uint8_t id[SHMDS_ID_SIZE];
} report_t;

typedef struct {
    shmds_draft_t *draft;
    bool patient;
    bool again;
} attempt_t;

static bool may_attach(const smd_joint_t *joint)
{
    return joint->call == SMD_CALL_LOAD || joint->call == SMD_CALL_OPEN_OR_CREATE;
}

/* Does not hold the dataset, which would keep it from going. */
static bool may_go_soon(const attempt_t *attempt)
{
    smd_layout_t *layout = NULL;
    smd_header_t header;
    struct stat file;

    if (!attempt->patient)
        return false;
    int fd = smd_open_own(attempt->draft->joint->name.path, O_RDONLY, &file);
    if (fd < 0)
        return true;
    bool goes = smd_header_peek(fd, &header) &&
                smd_directory_read(fd, &header, &layout) == SHMDS_OK && layout->peers.size > 0;
    smd_layout_free(layout);
    close(fd);
    return goes;
}

/* The group's ranks would miss the rows of further hosts, which may well have died. */
static shmds_status_t check_hosts(const smd_joint_t *joint)
{
    uint32_t ours = shmds_group_host_count(joint->group);
    smd_peers_t *peers;

    SMD_TRY(smd_peers_read(joint->found->fd, joint->found->layout, &peers));
    uint64_t hosts = peers->count;
    free(peers);
    if (hosts <= ours)
        return SHMDS_OK;
    return smd_fail(SHMDS_E_CONFLICT,
                    "\"%s\" is a shard on %" PRIu64
                    " hosts, but the group has %u; end its holders, "
                    "open it by name, or use another name",
                    joint->name.name, hosts, ours);
}

static shmds_status_t check_found(const shmds_draft_t *draft)
{
    const smd_joint_t *joint = draft->joint;
    bool is_shard = joint->found->layout->kind == SHMDS_SHARD;

    SMD_TRY(smd_check_match(joint->found, draft->key, joint->lifetime));
    if (is_shard != (joint->kind == SHMDS_SHARD))
        return smd_fail(
            SHMDS_E_CONFLICT,
            "\"%s\" exists, but is %s shard; use another name or namespace, or remove it",
            joint->name.name, is_shard ? "a" : "not a");
    return joint->found->layout->peers.size > 0 ? check_hosts(joint) : SHMDS_OK;
}

static shmds_status_t look(const attempt_t *attempt, report_t *report)
{
    smd_joint_t *joint = attempt->draft->joint;

    if (may_attach(joint))
        SMD_TRY(smd_segment_open(&joint->name, &attempt->draft->progress, &joint->found));
    if (joint->found == NULL)
        return SHMDS_OK;
    bool may_linger = joint->found->layout->peers.size > 0 && attempt->patient;
    shmds_status_t status = check_found(attempt->draft);
    report->state = status == SHMDS_OK ? FOUND : OTHER;
    memcpy(report->id, joint->found->header.id, sizeof report->id);
    return may_linger ? SHMDS_OK : status;
}

/* Hosts that lack a replica of files can load their own. A shard, or what a function made, must be
 * one dataset on all hosts or on none. */
static shmds_status_t judge(attempt_t *attempt, const report_t *all)
{
    smd_joint_t *joint = attempt->draft->joint;
    shmds_group_t *group = joint->group;
    bool independent = joint->call == SMD_CALL_LOAD && joint->kind == SHMDS_REPLICATE;
    uint32_t odd = 0;

    joint->found_everywhere = true;
    for (uint32_t rank = shmds_group_size(group); rank-- > 0;) {
        uint32_t peer =
            independent ? smd_group_host_at(group, smd_group_host_of(group, rank))->leader : 0;
        if (memcmp(&all[rank], &all[peer], sizeof *all) != 0)
            odd = rank;
        attempt->again |= all[rank].state == OTHER;
        joint->found_everywhere &= all[rank].state == FOUND;
    }
    attempt->again |= odd != 0;
    if (odd != 0 && !attempt->patient)
        return smd_fail(SHMDS_E_CONFLICT,
                        "\"%s\" exists on only some of the group's hosts, or is not the same on "
                        "all (compare %s with %s); end its holders, or use another name",
                        joint->name.name, smd_group_host_at(group, 0)->name,
                        smd_group_host_at(group, smd_group_host_of(group, odd))->name);
    for (uint32_t rank = shmds_group_size(group); !attempt->again && rank-- > 0;)
        if (all[rank].state == FOUND)
            memcpy(joint->id, all[rank].id, sizeof joint->id);
    return SHMDS_OK;
}

static shmds_status_t take(const attempt_t *attempt, uint8_t *lost)
{
    shmds_draft_t *draft = attempt->draft;
    smd_joint_t *joint = draft->joint;

    if (attempt->again || joint->found != NULL || shmds_group_local_rank(joint->group) != 0)
        return SHMDS_OK;
    smd_sweep(&joint->name);
    SMD_TRY(smd_segment_claim(&joint->name, joint->lifetime, &draft->segment));
    *lost = draft->segment == NULL;
    if (*lost)
        return may_attach(joint) || may_go_soon(attempt) ? SHMDS_OK : smd_fail_exists(&joint->name);
    memcpy(draft->segment->header.id, joint->id, sizeof joint->id);
    return SHMDS_OK;
}

static shmds_status_t try_once(attempt_t *attempt, shmds_status_t status)
{
    shmds_group_t *group = attempt->draft->joint->group;
    const shmds_progress_t *progress = &attempt->draft->progress;
    report_t report = {.state = FREE};
    uint8_t lost = 0;
    void *all;

    if (status == SHMDS_OK)
        status = look(attempt, &report);
    SMD_TRY(smd_group_allgather(group, status, &report, sizeof report, &all, progress));
    status = judge(attempt, all);
    free(all);
    if (status == SHMDS_OK)
        status = take(attempt, &lost);
    SMD_TRY(smd_group_allgather(group, status, &lost, sizeof lost, &all, progress));
    attempt->again |= memchr(all, 1, shmds_group_size(group)) != NULL;
    free(all);
    return SHMDS_OK;
}

/* Long enough for servers to see that nobody holds their shard, and uneven, so that two groups do
 * not keep colliding. */
static shmds_status_t back_off(const shmds_draft_t *draft, unsigned tries)
{
    double until = smd_now() + 0.4 + draft->joint->id[tries % SHMDS_ID_SIZE] / 1024.0;
    smd_poll_t poll = {.progress = &draft->progress};

    while (smd_now() < until)
        SMD_TRY(smd_poll_pause(&poll));
    return SHMDS_OK;
}

shmds_status_t smd_joint_claim(shmds_draft_t *draft)
{
    smd_joint_t *joint = draft->joint;
    shmds_status_t status = SHMDS_OK;

    for (unsigned tries = 0;; tries++) {
        attempt_t attempt = {.draft = draft, .patient = tries < PATIENT_TRIES};
        status = try_once(&attempt, status);
        if (status == SHMDS_OK && !attempt.again)
            return SHMDS_OK;
        smd_segment_release(draft->segment);
        smd_segment_release(joint->found);
        draft->segment = joint->found = NULL;
        if (status != SHMDS_OK) /* no rank returns before every claim is gone */
            return smd_failure(smd_group_agree(joint->group, status, NULL));
        status = back_off(draft, tries);
    }
}
