#include "segment/reap.h"

#include "base/error.h"
#include "base/fork.h"
#include "base/wait.h"
#include "format/directory.h"
#include "format/header.h"
#include "segment/lock.h"

#include <errno.h>
#include <pwd.h>
#include <string.h>
#include <unistd.h>

/* Under byte 2 nobody else can unlink this file, so the name cannot pass to a new dataset between
 * the check and the unlink. EAGAIN means that someone else is at it, or has done it. */
static bool unlink_if_same(int fd, const struct stat *file, const char *path)
{
    struct stat named;

    if (!smd_lock_try(fd, SMD_UNLINKING, F_WRLCK))
        return false;
    if (lstat(path, &named) == 0 && smd_same_file(&named, file))
        return unlink(path) == 0;
    errno = EAGAIN;
    return false;
}

static bool reap_file(int fd, const struct stat *file, const char *path)
{
    smd_header_t header;

    /* In this order: a builder seals before it lets go of byte 1. */
    if (smd_lock_probe(fd, SMD_BEING_BUILT) != F_UNLCK || !smd_header_peek(fd, &header))
        return false;
    if (header.sealed == 0) {
        /* Waiters still pin the file; whichever of them takes over needs its space now. */
        fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, SMD_PAGE, file->st_size);
    } else if (header.lifetime != SHMDS_HELD || !smd_lock_try(fd, SMD_HELD, F_WRLCK)) {
        return false;
    }
    return unlink_if_same(fd, file, path);
}

bool smd_reap_locked(const smd_name_t *name)
{
    struct stat file;
    int fd = smd_open_own(name->path, O_RDWR, &file);

    if (fd < 0)
        return false;
    bool reaped = reap_file(fd, &file, name->path);
    close(fd);
    return reaped;
}

bool smd_reap(const smd_name_t *name)
{
    smd_fork_lock();
    bool reaped = smd_reap_locked(name);
    smd_fork_unlock();
    return reaped;
}

/* Three system calls settle most names of a sweep. Whoever holds what a dead builder left reaps
 * it in letting go. */
static bool is_held(const smd_name_t *name)
{
    smd_fork_lock();
    int fd = open(name->path, O_RDONLY | SMD_OPEN_FLAGS);
    bool held = fd >= 0 && smd_lock_probe(fd, SMD_HELD) == F_RDLCK;
    if (fd >= 0)
        close(fd);
    smd_fork_unlock();
    return held;
}

static shmds_status_t reap_other(const smd_name_t *name, void *own)
{
    if (strcmp(name->path, own) != 0 && !is_held(name))
        smd_reap(name);
    return SHMDS_OK;
}

void smd_sweep(const smd_name_t *name)
{
    smd_name_each(name->folder, reap_other, (void *)name->path);
}

shmds_status_t smd_fail_obstacle(const smd_name_t *name)
{
    struct passwd entry, *owner = NULL;
    struct stat file;
    char buffer[4096];
    int cause = errno;

    if (lstat(name->path, &file) != 0 || (S_ISREG(file.st_mode) && file.st_uid == geteuid())) {
        errno = cause;
        return smd_fail_errno("cannot open %s", name->path);
    }
    getpwuid_r(file.st_uid, &entry, buffer, sizeof buffer, &owner);
    return smd_fail(SHMDS_E_CONFLICT,
                    "%s is %s owned by %s (uid %u), not a dataset of yours; have it removed, or "
                    "use another name, namespace or SHMDS_DIR",
                    name->path,
                    S_ISLNK(file.st_mode)   ? "a symbolic link"
                    : S_ISREG(file.st_mode) ? "a file"
                                            : "a special file or folder",
                    owner != NULL ? owner->pw_name : "an unknown user", file.st_uid);
}

/* 0, or the errno of the step that failed. */
static int try_remove(const smd_name_t *name)
{
    struct stat file;

    smd_fork_lock();
    int fd = smd_open_own(name->path, O_RDWR, &file);
    int failure = fd >= 0 && unlink_if_same(fd, &file, name->path) ? 0 : errno;
    if (fd >= 0)
        close(fd);
    smd_fork_unlock();
    return failure;
}

shmds_status_t smd_remove(const smd_name_t *name, const shmds_progress_t *progress)
{
    smd_poll_t poll = {.progress = progress};
    int failure;

    while ((failure = try_remove(name)) == EAGAIN)
        SMD_TRY(smd_poll_pause(&poll));
    if (failure == ENOENT) {
        smd_name_explain_absence(name, false);
        return SHMDS_E_NOT_FOUND;
    }
    errno = failure;
    return failure == 0 ? SHMDS_OK : smd_fail_obstacle(name);
}
