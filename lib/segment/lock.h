/* The three lock bytes of a segment, and the tokens that keep them; see docs/format.md.
 *
 * A descriptor that takes a lock is opened and closed under smd_fork_lock(), or a forked child
 * would keep the lock. */
#ifndef SMD_SEGMENT_LOCK_H
#define SMD_SEGMENT_LOCK_H

#include <fcntl.h>
#include <stdbool.h>
#include <sys/stat.h>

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
/* Unmaps the token, if there is one, and clears the pointer. */
void smd_lock_mapping_drop(void **token);

/* The path through which a file without a name can be opened or linked. */
typedef struct {
    char text[48];
} smd_fd_path_t;
smd_fd_path_t smd_fd_path(int fd);

/* A new description of the same file, which need not have a name. */
int smd_reopen(int fd, int flags);

/* Anyone may have put anything at a segment's path: follow no link, and wait for no FIFO. */
#define SMD_OPEN_FLAGS (O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY)

/* Fails with EPERM unless the path leads to a regular file of this user's. */
int smd_open_own(const char *path, int flags, struct stat *file);

static inline bool smd_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* close() that keeps errno. */
void smd_close(int fd);

#endif
