#include "read/buffer.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/system.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    ALIGNMENT = 64,
    MAPPED_SIZE = 128 << 10,
    HUGE_SIZE = 4 << 20,
    KEPT_SIZE = 1 << 20, /* a larger one that lay about would count as a copy */
    KEPT_COUNT = 2       /* a loop holds one batch while the next is filled */
};

/* Mapped buffers that the last epoch has left for the next. Each starts with its size. */
static _Atomic(size_t *) kept[KEPT_COUNT];

/* A large buffer ends in a page that is never touched. Without that gap, the buffers of several
 * batches would look like one copy of the dataset to whoever searches for those. */
static size_t mapping_size(size_t size)
{
    return size + (size_t)getpagesize();
}

static void *take_kept(size_t size)
{
    for (size_t i = 0; i < KEPT_COUNT; i++) {
        size_t *bytes = atomic_exchange(&kept[i], NULL);

        if (bytes != NULL && *bytes == size)
            return bytes;
        if (bytes != NULL)
            munmap(bytes, mapping_size(*bytes));
    }
    return NULL;
}

static void keep_or_unmap(size_t *bytes, size_t size)
{
    for (size_t i = 0; i < KEPT_COUNT && size < KEPT_SIZE; i++) {
        *bytes = size;
        if (atomic_compare_exchange_strong(&kept[i], &(size_t *){NULL}, bytes))
            return;
    }
    munmap(bytes, mapping_size(size));
}

static void *allocate(size_t size)
{
    if (size < MAPPED_SIZE)
        return aligned_alloc(ALIGNMENT, size);

    void *bytes = take_kept(size);
    if (bytes != NULL)
        return bytes;
    bytes =
        mmap(NULL, mapping_size(size), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bytes == MAP_FAILED)
        return NULL;
    /* Either spares most of the page faults of the first batch. */
    madvise(bytes, size, size >= HUGE_SIZE ? MADV_HUGEPAGE : MADV_POPULATE_WRITE);
    return bytes;
}

shmds_status_t smd_buffer_reserve(smd_buffer_t *buffer, uint64_t count, size_t unit)
{
    uint64_t size;

    if (!smd_multiply(count, unit, &size) || size > PTRDIFF_MAX / 2)
        return smd_fail_memory("a batch");
    if (buffer->bytes != NULL && size <= buffer->size)
        return SHMDS_OK;
    /* Ragged batches vary in size, so a buffer that has to grow gets some to spare. */
    if (buffer->bytes != NULL)
        size += size / 4;
    smd_buffer_free(buffer);
    buffer->size = (size / ALIGNMENT + 1) * ALIGNMENT;
    buffer->bytes = allocate(buffer->size);
    return buffer->bytes != NULL ? SHMDS_OK : smd_fail_memory("a batch");
}

void smd_buffer_free(smd_buffer_t *buffer)
{
    if (buffer->size < MAPPED_SIZE)
        free(buffer->bytes);
    else if (buffer->bytes != NULL)
        keep_or_unmap(buffer->bytes, buffer->size);
    *buffer = (smd_buffer_t){0};
}
