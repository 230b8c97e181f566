#include "segment/lock.h"

#include "base/system.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

int smd_lock_probe(int fd, smd_lock_byte_t byte)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = byte, .l_len = 1};

    return fcntl(fd, F_OFD_GETLK, &lock) == 0 ? lock.l_type : -1;
}

bool smd_lock_try(int fd, smd_lock_byte_t byte, int type)
{
    struct flock lock = {.l_type = (short)type, .l_start = byte, .l_len = 1};

    if (fcntl(fd, F_OFD_SETLK, &lock) == 0)
        return true;
    if (errno == EACCES) /* fcntl(2) allows either for a lock that is taken */
        errno = EAGAIN;
    return false;
}

void *smd_lock_mapping_make(int fd)
{
    void *token = mmap(NULL, 1, PROT_NONE, MAP_SHARED, fd, 0);

    return token != MAP_FAILED ? token : NULL;
}

void smd_lock_mapping_drop(void **token)
{
    if (*token != NULL)
        munmap(*token, 1);
    *token = NULL;
}

smd_fd_path_t smd_fd_path(int fd)
{
    smd_fd_path_t path;

    snprintf(path.text, sizeof path.text, SMD_OWN_PROC "fd/%d", fd);
    return path;
}

int smd_reopen(int fd, int flags)
{
    return open(smd_fd_path(fd).text, flags | O_CLOEXEC);
}

int smd_open_own(const char *path, int flags, struct stat *file)
{
    int fd = open(path, flags | SMD_OPEN_FLAGS);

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

void smd_close(int fd)
{
    int saved = errno;

    close(fd);
    errno = saved;
}
