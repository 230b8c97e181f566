#include "audit/holders.h"

#include "base/checked.h"
#include "base/list.h"
#include "base/system.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    dev_t device;
    char folder[PATH_MAX]; /* as the kernel spells it */
    size_t folder_length;
    smd_holder_t holder;
} finder_t;

/* A folder that does not exist has no segments, and device 0 no mappings of files. */
static shmds_status_t finder_start(finder_t *finder)
{
    char folder[SMD_FOLDER_SIZE];
    struct stat file;

    SMD_TRY(smd_name_folder(folder));
    bool exists = stat(folder, &file) == 0 && realpath(folder, finder->folder) != NULL;
    if (!exists && errno != ENOENT)
        return smd_fail_errno("cannot look at %s", folder);
    finder->device = exists ? file.st_dev : 0;
    finder->folder_length = exists ? strlen(finder->folder) : 0;
    return SHMDS_OK;
}

/* The builder's mappings show as "#INODE", since it made them before the file had a name. */
static bool is_in_folder(const finder_t *finder, const char *path)
{
    if (strncmp(path, finder->folder, finder->folder_length) != 0)
        return false;
    path += finder->folder_length;
    return (strncmp(path, "/#", 2) == 0 || strncmp(path, "/shmds-", 7) == 0) &&
           strchr(path + 1, '/') == NULL;
}

static shmds_status_t add_mapping(void *context, const smd_mapping_t *mapping)
{
    finder_t *finder = context;
    smd_holder_t *holder = &finder->holder;
    uint64_t reach = mapping->offset + (mapping->end - mapping->start);

    if (!mapping->shared || mapping->file.device != finder->device)
        return SHMDS_OK;
    smd_hold_t *grown = smd_list_grow(holder->holds, holder->hold_count, sizeof *grown);
    if (grown == NULL)
        return smd_fail_memory("a list of holders");
    holder->holds = grown;
    grown[holder->hold_count++] = (smd_hold_t){.inode = mapping->file.inode,
                                               .bytes = reach,
                                               .copy_bytes = reach,
                                               .is_held = !mapping->readable,
                                               .in_folder = is_in_folder(finder, mapping->name)};
    return SHMDS_OK;
}

static int compare_holds(const void *a, const void *b)
{
    uint64_t left = ((const smd_hold_t *)a)->inode, right = ((const smd_hold_t *)b)->inode;

    return (left > right) - (left < right);
}

/* Leaves one hold for each file that has a token, and returns how many. */
static size_t merge_holds(smd_hold_t *holds, size_t count)
{
    size_t kept = 0;

    if (count > 0)
        qsort(holds, count, sizeof *holds, compare_holds);
    for (size_t i = 0; i < count;) {
        smd_hold_t merged = holds[i];

        for (i++; i < count && holds[i].inode == merged.inode; i++) {
            merged.bytes = smd_max(merged.bytes, holds[i].bytes);
            merged.copy_bytes = smd_max(merged.copy_bytes, holds[i].copy_bytes);
            merged.is_held |= holds[i].is_held;
        }
        if (merged.is_held)
            holds[kept++] = merged;
    }
    return kept;
}

/* A shard's server maps the segment, but holds it by a descriptor, and would need no copy. */
static void recognise_server(smd_holder_t *holder)
{
    char command[32];

    if (holder->hold_count == 0 ||
        !smd_read_text(command, sizeof command, "/proc/%d/comm", holder->pid) ||
        strcmp(command, "shmds-server\n") != 0)
        return;
    holder->is_server = true;
    for (size_t i = 0; i < holder->hold_count; i++)
        holder->holds[i].is_held = true;
}

static shmds_status_t add_process(smd_holders_t *holders, finder_t *finder, pid_t pid)
{
    smd_holder_t *holder = &finder->holder;
    smd_holder_t *grown = smd_list_grow(holders->holders, holders->count, sizeof *grown);

    if (grown == NULL)
        return smd_fail_memory("a list of holders");
    holders->holders = grown;
    *holder = (smd_holder_t){.pid = pid};
    shmds_status_t status = smd_process_mappings(pid, add_mapping, finder);
    recognise_server(holder);
    holder->hold_count = merge_holds(holder->holds, holder->hold_count);
    if (status == SHMDS_OK)
        grown[holders->count++] = *holder;
    else
        free(holder->holds);
    return status;
}

shmds_status_t smd_holders_of(pid_t pid, smd_holders_t *out)
{
    finder_t finder;

    *out = (smd_holders_t){0};
    SMD_TRY(finder_start(&finder));
    shmds_status_t status = add_process(out, &finder, pid);
    if (status != SHMDS_OK)
        smd_holders_free(out);
    return status;
}

shmds_status_t smd_holders_find(smd_holders_t *out)
{
    shmds_status_t status = SHMDS_OK;
    finder_t finder;

    *out = (smd_holders_t){0};
    SMD_TRY(finder_start(&finder));
    DIR *processes = opendir("/proc");
    if (processes == NULL)
        return smd_fail_errno("cannot list the processes in /proc");
    for (struct dirent *entry; status == SHMDS_OK && (entry = readdir(processes)) != NULL;) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

        if (pid > 0)
            status = add_process(out, &finder, pid);
        if (status == SHMDS_E_NOT_FOUND || status == SHMDS_E_UNSUPPORTED)
            status = SHMDS_OK;
    }
    closedir(processes);
    if (status != SHMDS_OK)
        smd_holders_free(out);
    return status;
}

smd_hold_t *smd_holder_hold(const smd_holder_t *holder, uint64_t inode)
{
    if (holder->hold_count == 0)
        return NULL;
    return bsearch(&(smd_hold_t){.inode = inode}, holder->holds, holder->hold_count,
                   sizeof *holder->holds, compare_holds);
}

void smd_holders_name(smd_holders_t *holders, const smd_entry_t *entry)
{
    uint64_t bytes = (uint64_t)entry->file.st_blocks * 512;
    uint32_t mirrors = entry->directory != NULL ? entry->directory->mirrors.count : 1;
    bool held = false;

    for (size_t i = 0; i < holders->count; i++) {
        smd_hold_t *hold = smd_holder_hold(&holders->holders[i], entry->file.st_ino);
        if (hold == NULL)
            continue;
        hold->bytes = bytes;
        hold->copy_bytes = bytes / mirrors;
        hold->named = held = true;
    }
    holders->unheld_count += !held;
    holders->unheld_bytes += held ? 0 : bytes;
}

static void forget_strange_holds(smd_holder_t *holder, bool removed_too)
{
    size_t kept = 0;

    for (size_t i = 0; i < holder->hold_count; i++)
        if (holder->holds[i].named || (removed_too && holder->holds[i].in_folder))
            holder->holds[kept++] = holder->holds[i];
    holder->hold_count = kept;
}

void smd_holders_measure(smd_holders_t *holders, bool removed_too)
{
    size_t kept = 0;

    for (size_t i = 0; i < holders->count; i++) {
        smd_holder_t holder = holders->holders[i];

        forget_strange_holds(&holder, removed_too);
        if ((holder.hold_count > 0 || holder.pid == 0) &&
            smd_process_usage(holder.pid, &holder.usage))
            holders->holders[kept++] = holder;
        else
            free(holder.holds);
    }
    holders->count = kept;
}

void smd_holders_free(smd_holders_t *holders)
{
    for (size_t i = 0; i < holders->count; i++)
        free(holders->holders[i].holds);
    free(holders->holders);
    *holders = (smd_holders_t){0};
}

/* Each segment that is held, once. Free the result. */
static smd_hold_t *distinct_holds(const smd_holders_t *holders, size_t *count)
{
    size_t all = 0;

    for (size_t i = 0; i < holders->count; i++)
        all += holders->holders[i].hold_count;
    smd_hold_t *holds = calloc(all + 1, sizeof *holds), *next = holds;
    if (holds == NULL)
        return NULL;
    for (size_t i = 0; i < holders->count; i++)
        for (size_t j = 0; j < holders->holders[i].hold_count; j++)
            *next++ = holders->holders[i].holds[j];
    *count = merge_holds(holds, all);
    return holds;
}

shmds_status_t smd_holders_total(const smd_holders_t *holders, shmds_memory_report_t *total,
                                 uint64_t *removed_bytes)
{
    uint64_t held = 0, removed = 0, own = 0, mapped_shared = 0, copies = 0;
    size_t count = 0;
    smd_hold_t *holds = distinct_holds(holders, &count);

    if (holds == NULL)
        return smd_fail_memory("a memory report");
    for (size_t i = 0; i < count; i++) {
        held += holds[i].bytes;
        removed += holds[i].named ? 0 : holds[i].bytes;
    }
    free(holds);
    for (size_t i = 0; i < holders->count; i++) {
        const smd_holder_t *holder = &holders->holders[i];

        for (size_t j = 0; j < holder->hold_count && !holder->is_server; j++)
            copies += holder->holds[j].copy_bytes;
        own += holder->usage.anonymous + holder->usage.files;
        mapped_shared += holder->usage.shared_memory;
        total->private_bytes += holder->usage.anonymous;
        total->rss_bytes += holder->usage.rss;
        total->pss_bytes += holder->usage.pss;
    }
    /* Shared memory that the datasets cannot account for is of another kind, such as MPI's. */
    own += mapped_shared - smd_min(mapped_shared, held);
    total->processes += holders->count;
    total->datasets += count + holders->unheld_count;
    total->shared_bytes += held + holders->unheld_bytes;
    total->total_bytes += own + held + holders->unheld_bytes;
    total->unshared_bytes += own + (copies > 0 ? copies : held) + holders->unheld_bytes;
    if (removed_bytes != NULL)
        *removed_bytes = removed;
    return SHMDS_OK;
}
