/* Looking for an index's anchors in a process's pages. */
#ifndef SMD_AUDIT_SCAN_H
#define SMD_AUDIT_SCAN_H

#include "audit/index.h"
#include "audit/pages.h"

/* Adds the copies in these pages, and the written pages of private views among them. Pages that
 * have been unmapped since they were listed are skipped. */
shmds_status_t smd_scan(smd_copy_index_t *index, pid_t pid, const smd_pages_t *pages,
                        const shmds_progress_t *progress, shmds_copies_t *copies);

#endif
