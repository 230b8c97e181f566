#include "remote/iovecs.h"

#include "base/checked.h"

#include <string.h>

enum {
    LARGE_PIECE = 1024,
    PREFETCH_PIECES = 16,
    PREFETCH_BYTES = 256,
    CACHE_LINE = 64
};

/* Takes up to `size` bytes off the first piece. */
static inline struct iovec take(smd_iovecs_t *pieces, size_t size)
{
    struct iovec taken = *pieces->next;

    if (taken.iov_len <= size) {
        pieces->next++;
        pieces->count--;
        return taken;
    }
    *pieces->next = (struct iovec){(char *)taken.iov_base + size, taken.iov_len - size};
    return (struct iovec){taken.iov_base, size};
}

void smd_iovecs_skip(smd_iovecs_t *pieces, size_t size)
{
    while (size > 0)
        size -= take(pieces, size).iov_len;
}

void smd_iovecs_scatter(smd_iovecs_t *pieces, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        struct iovec piece = take(pieces, size - done);

        memcpy(piece.iov_base, (const char *)bytes + done, piece.iov_len);
        done += piece.iov_len;
    }
}

static inline void prefetch(const struct iovec *piece)
{
    for (size_t at = 0; at < smd_min(piece->iov_len, PREFETCH_BYTES); at += CACHE_LINE)
        __builtin_prefetch((const char *)piece->iov_base + at);
}

size_t smd_iovecs_gather(smd_iovecs_t *pieces, void *out, size_t capacity)
{
    size_t done = 0;

    while (done < capacity && pieces->count > 0) {
        if (pieces->count > PREFETCH_PIECES)
            prefetch(&pieces->next[PREFETCH_PIECES]);
        struct iovec piece = take(pieces, capacity - done);

        memcpy((char *)out + done, piece.iov_base, piece.iov_len);
        done += piece.iov_len;
    }
    return done;
}

bool smd_iovecs_are_large(const smd_iovecs_t *pieces, size_t total_size)
{
    return total_size / LARGE_PIECE >= pieces->count;
}
