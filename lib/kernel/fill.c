/* Standing in for missing elements, and padding. */
#include "kernel/kernel.h"

#include "base/checked.h"

#include <string.h>

#define INLINE static inline __attribute__((always_inline))

INLINE void fill(uint8_t *out, size_t count, const void *value, size_t size)
{
    for (size_t i = 0; i < count; i++)
        memcpy(out + i * size, value, size);
}

/* A constant size turns the memcpy into one store. */
void smd_fill(void *out, size_t count, const void *value, size_t size)
{
    if (size == 1)
        fill(out, count, value, 1);
    else if (size == 2)
        fill(out, count, value, 2);
    else if (size == 4)
        fill(out, count, value, 4);
    else if (size == 8)
        fill(out, count, value, 8);
    else
        fill(out, count, value, size);
}

/* Without a branch on the mask, which would often be mispredicted. Compilers turn the loop of a
 * fixed length into vector instructions. */
#define DEFINE_BLEND(name, type)                                                                   \
    __attribute__((noinline)) static void name(uint8_t *restrict out,                              \
                                               const uint8_t *restrict mask, size_t count,         \
                                               const uint8_t *restrict values, size_t step)        \
    {                                                                                              \
        typedef type element_t __attribute__((aligned(1), may_alias));                             \
                                                                                                   \
        for (size_t next = 0; next < count; next += SMD_STRIP_LANES) {                             \
            size_t at = smd_min(next, count - SMD_STRIP_LANES);                                    \
            const element_t *from = (const element_t *)(values + at * step);                       \
            element_t *to = (element_t *)out + at;                                                 \
                                                                                                   \
            for (size_t lane = 0; lane < SMD_STRIP_LANES; lane++)                                  \
                to[lane] ^= (to[lane] ^ from[lane]) & -(element_t)(mask[at + lane] != 0);          \
        }                                                                                          \
    }

DEFINE_BLEND(blend_8, uint8_t)
DEFINE_BLEND(blend_16, uint16_t)
DEFINE_BLEND(blend_32, uint32_t)
DEFINE_BLEND(blend_64, uint64_t)

void smd_fill_masked(void *out, const uint8_t *mask, size_t count, smd_strip_values_t values,
                     size_t size)
{
    if (count >= SMD_STRIP_LANES && (size == 1 || size == 2 || size == 4 || size == 8)) {
        (size == 1   ? blend_8
         : size == 2 ? blend_16
         : size == 4 ? blend_32
                     : blend_64)(out, mask, count, values.at, values.step);
        return;
    }
    for (size_t i = 0; i < count; i++)
        if (mask[i] != 0)
            memcpy((uint8_t *)out + i * size, values.at + i * values.step, size);
}
