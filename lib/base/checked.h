/* Arithmetic on sizes that come from outside. Each returns false on overflow. */
#ifndef SMD_BASE_CHECKED_H
#define SMD_BASE_CHECKED_H

#include <stdbool.h>
#include <stdint.h>

#define SMD_COUNT(array) (sizeof(array) / sizeof *(array))

static inline bool smd_add(uint64_t a, uint64_t b, uint64_t *out)
{
    return !__builtin_add_overflow(a, b, out);
}

static inline bool smd_multiply(uint64_t a, uint64_t b, uint64_t *out)
{
    return !__builtin_mul_overflow(a, b, out);
}

/* Whether [first, first + count) lies inside [0, limit). */
static inline bool smd_within(uint64_t first, uint64_t count, uint64_t limit)
{
    return first <= limit && count <= limit - first;
}

static inline uint64_t smd_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t smd_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

#endif
