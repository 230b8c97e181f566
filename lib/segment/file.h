/* Opening the file that a name leads to. Only this folder does that. */
#ifndef SMD_SEGMENT_FILE_H
#define SMD_SEGMENT_FILE_H

#include "segment/name.h"

#include <fcntl.h>
#include <sys/stat.h>

/* Anyone may have put anything at a segment's path: follow no link, and wait for no FIFO. */
#define SMD_OPEN_FLAGS (O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY)

/* A descriptor, or -1 with errno: EPERM unless the name leads to a regular file of this user's. */
int smd_name_open(const smd_name_t *name, int flags, struct stat *file);

/* Explains why smd_name_open() has just failed, other than by the name's absence. */
shmds_status_t smd_fail_obstacle(const smd_name_t *name);

static inline bool smd_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

#endif
