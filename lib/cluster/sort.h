/* Putting the items of a fetch in the order in which their owners store them. */
#ifndef SMD_CLUSTER_SORT_H
#define SMD_CLUSTER_SORT_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t key;
    size_t index;
} smd_sort_item_t;

/* A stable sort. `spare` has room for as many items; the result is in one of the two. */
const smd_sort_item_t *smd_sort_items(smd_sort_item_t *items, smd_sort_item_t *spare, size_t count);

#endif
