/* The "Create" step of the lock protocol in docs/format.md, and sealing. */
#include "base/fork.h"
#include "base/system.h"
#include "format/encoding.h"
#include "segment/catalog.h"
#include "segment/lock.h"
#include "segment/reap.h"
#include "segment/registry.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

static void *take_lock(int fd, smd_lock_byte_t byte, int type)
{
    int own = smd_reopen(fd, O_RDWR);

    if (own < 0)
        return NULL;
    void *token = smd_lock_try(own, byte, type) ? smd_lock_mapping_make(own) : NULL;
    smd_close(own);
    return token;
}

/* Under the fork lock. Makes a locked file with a header and no name yet. */
static shmds_status_t prepare(smd_segment_t *segment, shmds_lifetime_t lifetime)
{
    const char *folder = segment->name.folder;

    SMD_TRY(smd_header_init(&segment->header, lifetime));
    segment->fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (segment->fd < 0 || fchmod(segment->fd, 0600) != 0 ||
        fstat(segment->fd, &segment->file) != 0 ||
        !smd_write_at(segment->fd, &segment->header, sizeof segment->header, 0))
        return smd_fail_errno("cannot make a segment in %s (SHMDS_DIR must be a writable tmpfs "
                              "with free space)",
                              folder);
    segment->maker = smd_fork_generation();
    if ((segment->hold_mapping = take_lock(segment->fd, SMD_HELD, F_RDLCK)) == NULL ||
        (segment->build_mapping = take_lock(segment->fd, SMD_BEING_BUILT, F_WRLCK)) == NULL ||
        madvise(segment->build_mapping, 1, MADV_DONTFORK) != 0)
        return smd_fail_errno("cannot lock a segment in %s (/proc must be mounted)", folder);
    return SHMDS_OK;
}

/* Sets *won unless a live dataset has the name. */
static shmds_status_t link_name(const smd_segment_t *segment, bool *won)
{
    const smd_name_t *name = &segment->name;
    struct stat file;

    while (linkat(AT_FDCWD, smd_fd_path(segment->fd).text, AT_FDCWD, name->path,
                  AT_SYMLINK_FOLLOW) != 0) {
        if (errno != EEXIST)
            return smd_fail_errno("cannot publish %s", name->path);
        if (smd_reap(name))
            continue;
        int fd = smd_open_own(name->path, O_RDONLY, &file);
        if (fd < 0 && errno != ENOENT)
            return smd_fail_obstacle(name);
        if (fd < 0)
            continue;
        bool alive = smd_segment_state(fd) != SMD_ORPHANED;
        close(fd);
        if (alive)
            return SHMDS_OK;
        /* Someone else is reaping it. An open waits for that, and finds nothing. */
        smd_segment_t *other;
        SMD_TRY(smd_segment_open(name, NULL, &other));
        smd_segment_release(other);
    }
    *won = true;
    return SHMDS_OK;
}

shmds_status_t smd_segment_claim(const smd_name_t *name, shmds_lifetime_t lifetime,
                                 smd_segment_t **out)
{
    bool won = false;

    if (lifetime == SHMDS_PERSISTENT && name->from_job)
        return smd_fail(
            SHMDS_E_INVALID,
            "\"%s\" is persistent, but namespace \"%s\" ends with this job, so the next "
            "could not find it; set SHMDS_NAMESPACE, or pass a namespace",
            name->name, name->name_space);
    smd_fork_lock();
    smd_segment_t *segment = smd_registry_add(name);
    shmds_status_t status = segment ? prepare(segment, lifetime) : smd_fail_memory("a segment");
    smd_fork_unlock();
    if (status == SHMDS_OK)
        status = link_name(segment, &won);
    if (!won)
        smd_segment_release(segment);
    SMD_TRY(status);
    *out = won ? segment : NULL;
    return SHMDS_OK;
}

shmds_status_t smd_segment_set_peers(smd_segment_t *segment, const void *block, size_t size)
{
    if (!smd_write_at(segment->fd, block, size, segment->directory->peers.offset))
        return smd_fail_errno("cannot store the peers of \"%s\"", segment->name.name);
    segment->directory->peers.size = size;
    return SHMDS_OK;
}

/* Under the fork lock. Past the write of `sealed` nothing can fail, since a persistent dataset
 * would stay. `writable` is the only descriptor that can still write. */
static shmds_status_t mark_sealed(smd_segment_t *segment, int writable)
{
    /* After shmds_at_exit() the file may have been reaped, and its pages dropped. */
    if (segment->build_mapping == NULL || segment->maker != smd_fork_generation())
        return smd_fail(SHMDS_E_INVALID, "only the process that began \"%s\" can seal it",
                        segment->name.name);
    uint64_t size = segment->directory->data_end;
    uint8_t *data = smd_map_aligned(segment->fd, size, PROT_READ);
    if (data == NULL)
        return smd_fail_errno("cannot map \"%s\" (see ulimit -v)", segment->name.name);
    segment->header.sealed = 1;
    if (!smd_write_at(writable, &segment->header, sizeof segment->header, 0)) {
        shmds_status_t status = smd_fail_errno("cannot seal \"%s\"", segment->name.name);
        munmap(data, size);
        return status;
    }
    segment->data = data;
    smd_lock_mapping_drop(&segment->build_mapping);
    return SHMDS_OK;
}

shmds_status_t smd_segment_seal(smd_segment_t *segment)
{
    shmds_status_t status;
    int writable = segment->fd;

    SMD_TRY(smd_directory_write(writable, &segment->header, segment->directory));
    smd_fork_lock();
    int readable = smd_reopen(writable, O_RDONLY);
    if (readable >= 0) {
        segment->fd = readable;
        status = mark_sealed(segment, writable);
        close(writable);
    } else {
        status = smd_fail_errno("cannot seal \"%s\"", segment->name.name);
    }
    smd_fork_unlock();
    return status;
}
