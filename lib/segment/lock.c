#include "segment/lock.h"

#include <errno.h>
#include <stddef.h>
#include <sys/mman.h>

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
    void *mapping = mmap(NULL, 1, PROT_NONE, MAP_SHARED, fd, 0);

    return mapping != MAP_FAILED ? mapping : NULL;
}

void smd_lock_mapping_drop(void **mapping)
{
    if (*mapping != NULL)
        munmap(*mapping, 1);
    *mapping = NULL;
}
