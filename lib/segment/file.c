#include "segment/file.h"

#include "base/system.h"

#include <errno.h>
#include <pwd.h>
#include <unistd.h>

int smd_name_open(const smd_name_t *name, int flags, struct stat *file)
{
    int fd = open(name->path, flags | SMD_OPEN_FLAGS);

    if (fd < 0)
        return -1;
    if (fstat(fd, file) == 0) {
        if (S_ISREG(file->st_mode) && file->st_uid == geteuid())
            return fd;
        errno = EPERM;
    }
    smd_close(fd);
    return -1;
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
