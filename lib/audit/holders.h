/* Who holds which segments, and what that costs in all. */
#ifndef SMD_AUDIT_HOLDERS_H
#define SMD_AUDIT_HOLDERS_H

#include "base/maps.h"
#include "segment/catalog.h"

typedef struct {
    uint64_t inode;
    uint64_t bytes;      /* that the segment takes on this host */
    uint64_t copy_bytes; /* of one of its mirrors */
    bool is_held;        /* it is held, not merely mapped */
    bool in_folder;      /* and not in another SHMDS_DIR on the same file system */
    bool named;          /* the catalog has it; otherwise it was removed while it was held */
} smd_hold_t;

typedef struct {
    pid_t pid;
    bool is_server;
    smd_usage_t usage;
    size_t hold_count;
    smd_hold_t *holds; /* by inode */
} smd_holder_t;

/* Made in three steps: find the holders, name their holds from the catalog, then measure. */
typedef struct {
    size_t count;
    smd_holder_t *holders; /* by pid */
    uint64_t unheld_count, unheld_bytes;
} smd_holders_t;

/* All that may be looked at; processes that vanish meanwhile are passed over. */
shmds_status_t smd_holders_find(smd_holders_t *out);
/* Just this process, even if it holds nothing. */
shmds_status_t smd_holders_of(pid_t pid, smd_holders_t *out);

void smd_holders_name(smd_holders_t *holders, const smd_entry_t *entry);

/* Reads each process's usage. Forgets the holds that are not named, unless `removed_too`, then the
 * processes without any other than the caller, and those that have ended. */
void smd_holders_measure(smd_holders_t *holders, bool removed_too);
void smd_holders_free(smd_holders_t *holders);

/* NULL if the process does not hold it. */
smd_hold_t *smd_holder_hold(const smd_holder_t *holder, uint64_t inode);

/* Adds one host's figures to `total`. `removed_bytes`, which may be NULL, is set to the part of
 * them that has no name. */
shmds_status_t smd_holders_total(const smd_holders_t *holders, shmds_memory_report_t *total,
                                 uint64_t *removed_bytes);

#endif
