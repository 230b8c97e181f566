/* Arrays that grow by one item at a time. */
#ifndef SMD_SOURCE_LIST_H
#define SMD_SOURCE_LIST_H

#include <stdlib.h>

/* Makes room for item `count`, as realloc() would. The capacity is the next power of two. */
static inline void *smd_list_grow(void *items, size_t count, size_t item_size)
{
    if ((count & (count - 1)) != 0)
        return items;
    return reallocarray(items, count == 0 ? 1 : 2 * count, item_size);
}

#endif
