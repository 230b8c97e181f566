/* shmds_memory_report() */
#include "audit/holders.h"
#include "base/error.h"
#include "base/options.h"
#include "base/system.h"
#include "group/group.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static shmds_status_t name_holds(smd_entry_t *entry, void *holders)
{
    smd_holders_match(holders, entry);
    return SHMDS_OK;
}

static shmds_status_t measure_holders(shmds_scope_t scope, smd_holders_t *out)
{
    SMD_TRY(scope == SHMDS_SCOPE_HOST ? smd_holders_find(1, out) : smd_holders_of(0, out));
    for (size_t i = 0; i < out->count; i++)
        if (out->holders[i].pid == getpid())
            out->holders[i].pid = 0; /* so that it counts even if it holds nothing */
    SMD_TRY(smd_catalog_each(name_holds, out));
    smd_holders_measure(out, true);
    if (scope != SHMDS_SCOPE_HOST)
        out->unheld_count = out->unheld_bytes = 0;
    if (out->count > 0)
        return SHMDS_OK;
    if (access(SMD_OWN_PROC "smaps_rollup", F_OK) != 0 && errno == ENOENT)
        return smd_fail(SHMDS_E_UNSUPPORTED, "memory reports need /proc and Linux 4.14 or later");
    return smd_fail_errno("cannot read " SMD_OWN_PROC "smaps_rollup");
}

/* What a rank tells the others. */
typedef struct {
    smd_usage_t usage;
    smd_hold_t holds[];
} message_t;

static shmds_status_t write_message(const smd_holder_t *self, message_t **out, size_t *size)
{
    *size = sizeof **out + self->hold_count * sizeof *self->holds;
    *out = malloc(*size);
    if (*out == NULL)
        return smd_fail_memory("a memory report");
    (*out)->usage = self->usage;
    for (size_t i = 0; i < self->hold_count; i++)
        (*out)->holds[i] = self->holds[i];
    return SHMDS_OK;
}

static shmds_status_t check_messages(const smd_bytes_t *messages, uint32_t count)
{
    for (uint32_t rank = 0; rank < count; rank++)
        if (messages[rank].size < sizeof(message_t) ||
            (messages[rank].size - sizeof(message_t)) % sizeof(smd_hold_t) != 0)
            return smd_fail(SHMDS_E_INVALID,
                            "rank %u is not in shmds_memory_report(); every rank must make the "
                            "same collective calls in the same order",
                            rank);
    return SHMDS_OK;
}

/* An inode means something only on its own host, so each host is totalled by itself. */
static shmds_status_t total_hosts(const shmds_group_t *group, const smd_bytes_t *messages,
                                  shmds_memory_report_t *total)
{
    uint32_t size = shmds_group_size(group);

    SMD_TRY(check_messages(messages, size));
    smd_holders_t host = {.holders = calloc(size, sizeof *host.holders)};
    shmds_status_t status = host.holders != NULL ? SHMDS_OK : smd_fail_memory("a memory report");

    for (uint32_t i = 0; i < shmds_group_host_count(group) && status == SHMDS_OK; i++) {
        const smd_host_t *members = smd_group_host_at(group, i);

        host.count = 0;
        for (uint32_t rank = members->leader; host.count < members->rank_count; rank++) {
            message_t *message = (message_t *)messages[rank].bytes;
            size_t holds = (messages[rank].size - sizeof *message) / sizeof *message->holds;

            if (smd_group_host_of(group, rank) == i)
                host.holders[host.count++] = (smd_holder_t){
                    .usage = message->usage, .hold_count = holds, .holds = message->holds};
        }
        status = smd_holders_total(&host, total, NULL);
    }
    free(host.holders);
    return status;
}

/* `status` says whether this rank could measure itself. */
static shmds_status_t total_group(shmds_group_t *group, shmds_status_t status,
                                  const smd_holders_t *self, const shmds_progress_t *progress,
                                  shmds_memory_report_t *total)
{
    message_t *mine = NULL;
    smd_bytes_t *all = NULL;
    size_t size = 0;

    if (status == SHMDS_OK)
        status = write_message(&self->holders[0], &mine, &size);
    status = smd_group_allgatherv(group, status, mine, mine != NULL ? size : 0, &all, progress);
    free(mine);
    SMD_TRY(status);
    status = total_hosts(group, all, total);
    free(all);
    return status;
}

shmds_status_t shmds_memory_report(shmds_scope_t scope, shmds_group_t *group,
                                   const shmds_memory_options_t *options,
                                   shmds_memory_report_t *report)
{
    shmds_memory_options_t known;
    shmds_memory_report_t total = {0};
    smd_holders_t holders = {0};

    if ((unsigned)scope > SHMDS_SCOPE_GROUP)
        return smd_fail(SHMDS_E_INVALID,
                        "%d is not a scope; use SHMDS_SCOPE_PROCESS, "
                        "SHMDS_SCOPE_HOST or SHMDS_SCOPE_GROUP",
                        (int)scope);
    if (scope == SHMDS_SCOPE_GROUP)
        SMD_REQUIRE(group);
    /* Even these failures go through the exchange, or the other ranks would wait. */
    shmds_status_t status = SMD_IMPORT(&known, options);
    if (status == SHMDS_OK)
        status = report != NULL ? measure_holders(scope, &holders)
                                : smd_fail(SHMDS_E_INVALID, "`report` must not be NULL");
    if (scope == SHMDS_SCOPE_GROUP)
        status = total_group(group, status, &holders, &known.progress, &total);
    else if (status == SHMDS_OK)
        status = smd_holders_total(&holders, &total, NULL);
    smd_holders_free(&holders);
    return status == SHMDS_OK ? SMD_EXPORT(report, &total) : status;
}
