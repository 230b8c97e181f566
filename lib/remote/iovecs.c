#include "remote/iovecs.h"

#include "base/checked.h"

#include <string.h>

enum {
    LARGE_ENTRY = 1024,
    PREFETCH_ENTRIES = 32,
    PREFETCH_BYTES = 256,
    CACHE_LINE = 64
};

/* Takes up to `size` bytes off the first entry. */
static inline struct iovec take(smd_iovecs_t *list, size_t size)
{
    struct iovec taken = *list->next;

    if (taken.iov_len <= size) {
        list->next++;
        list->count--;
        return taken;
    }
    *list->next = (struct iovec){(char *)taken.iov_base + size, taken.iov_len - size};
    return (struct iovec){taken.iov_base, size};
}

void smd_iovecs_skip(smd_iovecs_t *list, size_t size)
{
    while (size > 0)
        size -= take(list, size).iov_len;
}

void smd_iovecs_scatter(smd_iovecs_t *list, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        struct iovec entry = take(list, size - done);

        memcpy(entry.iov_base, (const char *)bytes + done, entry.iov_len);
        done += entry.iov_len;
    }
}

static inline void prefetch(const struct iovec *entry)
{
    for (size_t at = 0; at < smd_min(entry->iov_len, PREFETCH_BYTES); at += CACHE_LINE)
        __builtin_prefetch((const char *)entry->iov_base + at);
}

size_t smd_iovecs_gather(smd_iovecs_t *list, void *out, size_t capacity)
{
    size_t done = 0;

    while (done < capacity && list->count > 0) {
        if (list->count > PREFETCH_ENTRIES)
            prefetch(&list->next[PREFETCH_ENTRIES]);
        struct iovec entry = take(list, capacity - done);

        memcpy((char *)out + done, entry.iov_base, entry.iov_len);
        done += entry.iov_len;
    }
    return done;
}

bool smd_iovecs_are_large(const smd_iovecs_t *list, size_t total_size)
{
    return total_size / LARGE_ENTRY >= list->count;
}
