/* Getting a new segment's memory before anything is written to it. */
#include "base/checked.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/system.h"
#include "base/text.h"
#include "base/wait.h"
#include "format/encoding.h"
#include "segment/segment.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

/* Others take memory too, so the limits are checked again after each stretch. */
#define STRETCH ((uint64_t)128 << 20)
/* Left to the process, so that a dataset that just fits does not wake the OOM killer. */
#define HEADROOM ((uint64_t)8 << 20)

enum {
    COLLAPSE_TRIES = 3,
    /* Each failure can cost a compaction, so a run of them ends the attempt. */
    MOST_COLLAPSE_FAILURES = 16
};

/* The folder's free bytes, and whether they are memory. */
static uint64_t folder_room(const char *folder, bool *is_memory)
{
    struct statfs system;

    *is_memory = true;
    if (statfs(folder, &system) != 0)
        return SMD_UNLIMITED;
    *is_memory = system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC;
    /* A tmpfs mounted with size=0 has no limit, and reports no blocks. */
    return system.f_blocks == 0 ? SMD_UNLIMITED : system.f_bavail * (uint64_t)system.f_bsize;
}

/* What a dataset may take of this much memory: its page tables need a 512th. */
static uint64_t usable(smd_room_t memory)
{
    uint64_t room = memory.room - smd_min(memory.room, HEADROOM);

    return room - room / 512;
}

uint64_t smd_segment_room(const char *folder)
{
    bool is_memory;
    uint64_t room = folder_room(folder, &is_memory);

    return is_memory ? smd_min(room, smd_min(usable(smd_cgroup_room()), usable(smd_host_room())))
                     : room;
}

static shmds_status_t fail_no_space(const smd_name_t *name, uint64_t size, uint64_t room)
{
    return smd_fail(SHMDS_E_NO_SPACE,
                    "\"%s\" needs %s but %s has %s free; enlarge it (docker run --shm-size, mount "
                    "-o remount,size=) or point SHMDS_DIR at a larger tmpfs",
                    name->name, SMD_SIZE(size), name->folder, SMD_SIZE(room));
}

/* `done` of the `size` bytes are ours already. */
static shmds_status_t check_room(const smd_name_t *name, uint64_t size, uint64_t done)
{
    bool is_memory;
    uint64_t room = folder_room(name->folder, &is_memory);

    if (size - done > room)
        return fail_no_space(name, size, room + done);
    if (!is_memory)
        return SHMDS_OK;
    smd_room_t cgroup = smd_cgroup_room(), host = smd_host_room();
    if (size - done > usable(cgroup))
        return smd_fail(SHMDS_E_NO_MEMORY,
                        "\"%s\" needs %s but this job's cgroup has %s to spare of its limit of %s; "
                        "ask for more memory (--mem, docker run --memory) or shard the dataset",
                        name->name, SMD_SIZE(size), SMD_SIZE(usable(cgroup) + done),
                        SMD_SIZE(cgroup.limit));
    if (size - done > usable(host))
        return smd_fail(SHMDS_E_NO_MEMORY,
                        "\"%s\" needs %s but this host has %s to spare of its %s of memory; free "
                        "some (see shmds-inspect) or shard the dataset",
                        name->name, SMD_SIZE(size), SMD_SIZE(usable(host) + done),
                        SMD_SIZE(host.limit));
    return SHMDS_OK;
}

shmds_status_t smd_segment_extend(smd_segment_t *segment, smd_directory_t *directory,
                                  uint8_t **writable)
{
    const smd_name_t *name = &segment->name;

    segment->directory = directory;
    SMD_TRY(check_room(name, directory->data_end - directory->data_offset, 0));
    if (directory->data_end > smd_file_size_limit())
        return smd_fail(SHMDS_E_NO_SPACE, "\"%s\" needs %s but ulimit -f allows %s; raise it",
                        name->name, SMD_SIZE(directory->data_end), SMD_SIZE(smd_file_size_limit()));
    if (ftruncate(segment->fd, (off_t)directory->data_end) != 0)
        return smd_fail_errno("cannot grow \"%s\" to %s", name->name,
                              SMD_SIZE(directory->data_end));
    SMD_TRY(smd_directory_write(segment->fd, &segment->header, directory));
    uint8_t *mapping = smd_map_aligned(segment->fd, directory->data_end, PROT_READ | PROT_WRITE);
    if (mapping == NULL)
        return smd_fail_errno("cannot map the %s of \"%s\" (see ulimit -v)",
                              SMD_SIZE(directory->data_end), name->name);
    *writable = mapping;
    return SHMDS_OK;
}

static bool allocate(int fd, uint64_t offset, uint64_t size)
{
    int failure;

    while ((failure = posix_fallocate(fd, (off_t)offset, (off_t)size)) == EINTR)
        continue;
    errno = failure;
    return failure == 0;
}

/* MADV_COLLAPSE makes a huge page even where shmem_enabled is "never", but needs one small page to
 * start from, and puts the huge one on the same NUMA node. Interleaving goes by page number, so
 * the first pages of all extents would be on one NUMA node; this picks the page whose turn matches
 * the extent's. */
static bool make_huge(int fd, uint8_t *mapping, uint64_t offset, uint32_t ways)
{
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t turn = offset / SMD_HUGE_PAGE % ways, first_turn = offset / page % ways;
    uint64_t seed = (turn + ways - first_turn) % ways * page % SMD_HUGE_PAGE;

    if (!allocate(fd, offset + seed, page))
        return false;
    for (int attempt = 0; attempt < COLLAPSE_TRIES; attempt++) {
        /* Linux 6.1 says EINVAL even when it has made the page. Where EINVAL does mean "no", it
         * comes at once, so it need not end the attempt either. */
        if (madvise(mapping + offset, SMD_HUGE_PAGE, MADV_COLLAPSE) == 0 || errno == EINVAL)
            return true;
        if (errno != EAGAIN)
            break;
    }
    return false;
}

shmds_status_t smd_segment_reserve(smd_segment_t *segment, uint8_t *writable, uint32_t ways,
                                   const shmds_progress_t *progress)
{
    const smd_name_t *name = &segment->name;
    uint64_t start = segment->directory->data_offset, size = segment->directory->data_end - start;
    int failures = 0;

    for (uint64_t done = 0; done < size; done += SMD_HUGE_PAGE) {
        uint64_t length = smd_min(SMD_HUGE_PAGE, size - done);

        if (done > 0 && done % STRETCH == 0)
            SMD_TRY(check_room(name, size, done));
        if (done % (STRETCH / 8) == 0)
            SMD_TRY(smd_report(progress, "reserving", done, size));
        if (length == SMD_HUGE_PAGE && failures < MOST_COLLAPSE_FAILURES)
            failures = make_huge(segment->fd, writable, start + done, ways) ? 0 : failures + 1;
        if (allocate(segment->fd, start + done, length))
            continue;
        return errno == ENOSPC
                   ? fail_no_space(name, size, done)
                   : smd_fail_errno("cannot reserve %s for \"%s\"", SMD_SIZE(size), name->name);
    }
    return SHMDS_OK;
}
