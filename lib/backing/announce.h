/* Telling other processes how much memory this one is about to reserve in a folder.
 *
 * An announcement is a shared lock on the folder itself, whose length is the amount. So it needs no
 * file, other users see it, and it ends with its process. docs/format.md gives the numbers. Where a
 * folder cannot be read or locked, nothing is announced and nothing is seen. */
#ifndef SMD_BACKING_ANNOUNCE_H
#define SMD_BACKING_ANNOUNCE_H

#include <shmds.h>

typedef struct {
    int fd; /* of the folder, or -1 */
    int64_t start;
} smd_announcement_t;

shmds_status_t smd_announce(const char *folder, uint64_t bytes, smd_announcement_t *out);

/* The sum of all other announcements in the folder, in bytes. */
uint64_t smd_announced_by_others(const smd_announcement_t *own);

/* Says that only `bytes` are still to be reserved. */
void smd_announcement_lower(const smd_announcement_t *own, uint64_t bytes);
void smd_announcement_end(smd_announcement_t *own);

#endif
