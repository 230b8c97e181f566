#include "segment/registry.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/fork.h"
#include "base/text.h"
#include "segment/lock.h"
#include "segment/reap.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static smd_segment_t *segments;

smd_segment_t *smd_registry_add(const smd_name_t *name)
{
    smd_segment_t *segment = malloc(sizeof *segment);

    if (segment == NULL)
        return NULL;
    *segment = (smd_segment_t){
        .name = *name, .fd = -1, .references = 1, .next = segments, .link = &segments};
    if (segments != NULL)
        segments->link = &segment->next;
    segments = segment;
    return segment;
}

smd_segment_t *smd_registry_share(const struct stat *file)
{
    for (smd_segment_t *segment = segments; segment != NULL; segment = segment->next) {
        if (segment->data != NULL && segment->hold_mapping != NULL &&
            smd_same_file(&segment->file, file)) {
            segment->references++;
            return segment;
        }
    }
    return NULL;
}

uint8_t *smd_map_aligned(int fd, uint64_t size, int protection)
{
    if (size < SMD_HUGE_PAGE) {
        void *small = mmap(NULL, size, protection, MAP_SHARED, fd, 0);
        return small != MAP_FAILED ? small : NULL;
    }
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE), length = (size + page - 1) / page * page;
    uint8_t *area =
        mmap(NULL, length + SMD_HUGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (area == MAP_FAILED)
        return NULL;
    uint64_t lead = -(uintptr_t)area % SMD_HUGE_PAGE;
    if (mmap(area + lead, length, protection, MAP_SHARED | MAP_FIXED, fd, 0) == MAP_FAILED) {
        int cause = errno;
        munmap(area, length + SMD_HUGE_PAGE);
        errno = cause;
        return NULL;
    }
    if (lead > 0)
        munmap(area, lead);
    munmap(area + lead + length, SMD_HUGE_PAGE - lead);
    return area + lead;
}

shmds_status_t smd_registry_map(smd_segment_t *segment)
{
    uint64_t size = segment->directory->data_end;

    smd_fork_lock();
    const uint8_t *data = segment->data = smd_map_aligned(segment->fd, size, PROT_READ);
    smd_fork_unlock();
    if (data == NULL)
        return smd_fail_errno("cannot map the %s of \"%s\" (see ulimit -v)", SMD_SIZE(size),
                              segment->name.name);
    return SHMDS_OK;
}

smd_segment_t *smd_segment_retain(smd_segment_t *segment)
{
    smd_fork_lock();
    segment->references++;
    smd_fork_unlock();
    return segment;
}

static void let_go(smd_segment_t *segment)
{
    if (segment->maker == smd_fork_generation())
        smd_lock_mapping_drop(&segment->build_mapping);
    if (segment->hold_mapping == NULL)
        return;
    smd_lock_mapping_drop(&segment->hold_mapping);
    smd_reap_locked(&segment->name);
}

void smd_segment_release(smd_segment_t *segment)
{
    if (segment == NULL)
        return;
    /* All under the lock: a fork in between would keep the memory with no record of it. */
    smd_fork_lock();
    if (--segment->references == 0) {
        *segment->link = segment->next;
        if (segment->next != NULL)
            segment->next->link = segment->link;
        if (segment->data != NULL)
            munmap((void *)segment->data, segment->directory->data_end);
        if (segment->fd >= 0)
            close(segment->fd);
        let_go(segment);
        smd_directory_free(segment->directory);
        free(segment);
    }
    smd_fork_unlock();
}

bool smd_segments_contain(const void *address, size_t size)
{
    bool found = false;

    smd_fork_lock();
    for (smd_segment_t *segment = segments; segment != NULL && !found; segment = segment->next)
        found = segment->data != NULL && smd_within((uintptr_t)address - (uintptr_t)segment->data,
                                                    size, segment->directory->data_end);
    smd_fork_unlock();
    return found;
}

void smd_segments_let_go(void)
{
    smd_fork_lock();
    for (smd_segment_t *segment = segments; segment != NULL; segment = segment->next)
        let_go(segment);
    smd_fork_unlock();
}
