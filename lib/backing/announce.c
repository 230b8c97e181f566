#include "backing/announce.h"

#include "base/checked.h"
#include "base/system.h"

#include <fcntl.h>
#include <unistd.h>

/* A lock starts at a random multiple of SLOT, and has one byte for each UNIT that it announces. */
#define UNIT ((uint64_t)1 << 20)
#define SLOT ((int64_t)1 << 30)

enum {
    MOST_PROBES = 4096 /* bounds the work and the recursion, whatever locks others have taken */
};

static int64_t length_for(uint64_t bytes)
{
    return (int64_t)smd_min(bytes / UNIT + 1, SLOT - 1);
}

static void set_lock(int fd, short type, int64_t start, int64_t length)
{
    if (fd >= 0)
        fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = type, .l_start = start, .l_len = length});
}

shmds_status_t smd_announce(const char *folder, uint64_t bytes, smd_announcement_t *out)
{
    uint32_t slot;

    SMD_TRY(smd_random(&slot, sizeof slot));
    *out = (smd_announcement_t){open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC), slot * SLOT};
    set_lock(out->fd, F_RDLCK, out->start, length_for(bytes));
    return SHMDS_OK;
}

/* A probe shows any one lock in its range, so the search goes on at both sides of that. */
static uint64_t sum_between(int fd, int64_t start, int64_t end, int *probes)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = start, .l_len = end - start};

    if (start >= end || ++*probes > MOST_PROBES || fcntl(fd, F_OFD_GETLK, &lock) != 0 ||
        lock.l_type == F_UNLCK || lock.l_len <= 0 || lock.l_len >= SLOT || lock.l_start >= end)
        return 0;
    return (uint64_t)lock.l_len * UNIT + sum_between(fd, start, lock.l_start, probes) +
           sum_between(fd, lock.l_start + lock.l_len, end, probes);
}

uint64_t smd_announced_by_others(const smd_announcement_t *own)
{
    return own->fd >= 0 ? sum_between(own->fd, 0, SLOT << 32, &(int){0}) : 0;
}

void smd_announcement_lower(const smd_announcement_t *own, uint64_t bytes)
{
    set_lock(own->fd, F_UNLCK, own->start + length_for(bytes), 0);
}

void smd_announcement_end(smd_announcement_t *own)
{
    /* Closing would not be enough if a child has been forked meanwhile. */
    set_lock(own->fd, F_UNLCK, 0, 0);
    if (own->fd >= 0)
        close(own->fd);
    own->fd = -1;
}
