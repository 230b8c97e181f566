/* Arrays that grow at the end. */
#ifndef SMD_BASE_LIST_H
#define SMD_BASE_LIST_H

#include <stdlib.h>

/* Returns an array of `count` items with room for one more, or NULL, leaving it as it was. The
 * capacity is implied: the next power of two. */
static inline void *smd_list_grow(void *items, size_t count, size_t item_size)
{
    if (items != NULL && (count & (count - 1)) != 0)
        return items;
    return reallocarray(items, count > 0 ? 2 * count : 1, item_size);
}

#endif
