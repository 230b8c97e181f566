/* The three lock bytes of a segment, and the mappings that keep them; see docs/format.md.
 *
 * A descriptor that takes a lock is opened and closed while forks are kept out (base/fork.h), or
 * a forked child would keep the lock. */
#ifndef SMD_SEGMENT_LOCK_H
#define SMD_SEGMENT_LOCK_H

#include <fcntl.h>
#include <stdbool.h>

typedef enum {
    SMD_HELD = 0,
    SMD_BEING_BUILT = 1,
    SMD_UNLINKING = 2
} smd_lock_byte_t;

/* What others have on the byte: F_UNLCK, F_RDLCK or F_WRLCK; -1 with errno on failure. */
int smd_lock_probe(int fd, smd_lock_byte_t byte);

/* Never blocks. If someone is in the way, errno is EAGAIN. */
bool smd_lock_try(int fd, smd_lock_byte_t byte, int type);

/* A mapping that keeps the description, and so its locks, once `fd` is closed. NULL on failure. */
void *smd_lock_mapping_make(int fd);
/* Unmaps the mapping, if there is one, and clears the pointer. */
void smd_lock_mapping_drop(void **mapping);

#endif
