/* Standing in for missing elements, and padding. */
#include "kernel/kernel.h"

#include <string.h>

static inline void fill(uint8_t *out, const uint8_t *mask, size_t count, const void *value,
                        size_t size)
{
    for (size_t i = 0; i < count; i++)
        if (mask == NULL || mask[i] != 0)
            memcpy(out + i * size, value, size);
}

/* A constant size turns the memcpy into one store. */
void smd_fill(void *out, const uint8_t *mask, size_t count, const void *value, size_t size)
{
    if (size == 1)
        fill(out, mask, count, value, 1);
    else if (size == 2)
        fill(out, mask, count, value, 2);
    else if (size == 4)
        fill(out, mask, count, value, 4);
    else if (size == 8)
        fill(out, mask, count, value, 8);
    else
        fill(out, mask, count, value, size);
}
