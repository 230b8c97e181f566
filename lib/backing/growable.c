#include "backing/growable.h"

#include "backing/reserve.h"
#include "base/checked.h"
#include "base/system.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A buffer of this size gets a mapping of its own, which grows without a copy. */
#define MAP_BYTES ((uint64_t)1 << 20)
/* From this size on, a half-used huge page at the end wastes little. */
#define HUGE_BYTES  ((uint64_t)16 << 20)
#define CHECK_BYTES ((uint64_t)16 << 20)
#define MAX_BYTES   ((uint64_t)1 << 56)
/* A quarter of the usual vm.max_map_count. Further buffers stay on the heap. */
#define MOST_MAPPINGS 16384

static shmds_status_t charge(smd_budget_t *budget, uint64_t more)
{
    if (budget->size + more > budget->proven) {
        /* The step grows with the size, so that a small dataset needs little spare memory. */
        uint64_t step = smd_min(smd_max(budget->size, MAP_BYTES), CHECK_BYTES);
        uint64_t size = budget->size + more;
        smd_reservation_t next = {
            .name = budget->name, .folder = budget->folder, .size = size, .held = budget->size};

        if (budget->stays)
            SMD_TRY(smd_reservation_check_folder(&next));
        next.size += step;
        SMD_TRY(smd_reservation_check_memory(&next));
        budget->proven = next.size;
    }
    budget->size += more;
    return SHMDS_OK;
}

/* free() alone would keep the pages of most blocks. */
static void drop_pages(uint8_t *start, uint8_t *end)
{
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);

    start += -(uintptr_t)start % page;
    end -= (uintptr_t)end % page;
    if (start < end)
        madvise(start, (size_t)(end - start), MADV_DONTNEED);
}

static void free_block(const smd_growable_t *buffer)
{
    if (buffer->bytes != NULL)
        drop_pages(buffer->bytes, buffer->bytes + buffer->size);
    free(buffer->bytes);
}

static void move_to(smd_growable_t *buffer, uint8_t *bytes, uint64_t capacity, bool mapped)
{
    uint64_t size = buffer->size;

    if (buffer->bytes != NULL)
        memcpy(bytes, buffer->bytes, size);
    free_block(buffer);
    *buffer = (smd_growable_t){bytes, size, capacity, 0, mapped};
}

static bool grow(smd_growable_t *buffer, smd_budget_t *budget, uint64_t size)
{
    uint64_t capacity = smd_max(size, buffer->capacity + buffer->capacity / 2);
    void *bytes;

    if (!buffer->mapped && (size < MAP_BYTES || budget->mappings >= MOST_MAPPINGS)) {
        if ((bytes = malloc(capacity)) != NULL)
            move_to(buffer, bytes, capacity, false);
        return bytes != NULL;
    }
    capacity += -capacity % SMD_HUGE_PAGE;
    bytes = buffer->mapped ? mremap(buffer->bytes, buffer->capacity, capacity, MREMAP_MAYMOVE)
                           : mmap(NULL, capacity, PROT_READ | PROT_WRITE,
                                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (bytes == MAP_FAILED)
        return false;
    madvise(bytes, capacity, size >= HUGE_BYTES ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    if (buffer->mapped) {
        buffer->bytes = bytes;
        buffer->capacity = capacity;
        return true;
    }
    /* A child that shared the pages would keep them from being given back. */
    madvise(bytes, capacity, MADV_WIPEONFORK);
    move_to(buffer, bytes, capacity, true);
    budget->mappings++;
    return true;
}

shmds_status_t smd_growable_extend(smd_growable_t *buffer, smd_budget_t *budget, uint64_t more)
{
    if (more > MAX_BYTES - buffer->size)
        return smd_fail_memory("appended rows");
    uint64_t size = buffer->size + more;
    SMD_TRY(charge(budget, more));
    /* Even an empty buffer gets an address. */
    if ((size > buffer->capacity || buffer->bytes == NULL) &&
        !grow(buffer, budget, smd_max(size, 1)))
        return smd_fail_memory("appended rows");
    /* One call is quicker than a fault for each small page. */
    if (buffer->mapped && size < HUGE_BYTES) {
        uint64_t start = buffer->size - buffer->size % (uint64_t)sysconf(_SC_PAGESIZE);
        madvise(buffer->bytes + start, size - start, MADV_POPULATE_WRITE);
    }
    buffer->size = size;
    return SHMDS_OK;
}

uint64_t smd_growable_returnable(const smd_growable_t *buffer)
{
    uint64_t shared_pages = buffer->mapped ? 0 : 2 * (uint64_t)sysconf(_SC_PAGESIZE);

    return buffer->size - smd_min(buffer->size, shared_pages);
}

void smd_growable_give_back(smd_growable_t *buffer, uint64_t end)
{
    /* Whole huge pages only: the kernel frees part of one late. */
    uint64_t spare = (uintptr_t)(buffer->bytes + end) % SMD_HUGE_PAGE;

    if (end > buffer->given_back + spare) {
        drop_pages(buffer->bytes + buffer->given_back, buffer->bytes + end - spare);
        buffer->given_back = end - spare;
    }
}

void smd_growable_free(smd_growable_t *buffer, smd_budget_t *budget)
{
    if (buffer->mapped)
        munmap(buffer->bytes, buffer->capacity);
    else
        free_block(buffer);
    budget->mappings -= buffer->mapped;
    budget->size -= buffer->size;
    *buffer = (smd_growable_t){0};
}
