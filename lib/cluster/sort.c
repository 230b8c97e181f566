/* A radix sort: for a batch of small rows, qsort() would take longer than the network. */
#include "cluster/sort.h"

#include <stdbool.h>

enum {
    DIGIT_BITS = 8,
    DIGITS = 1 << DIGIT_BITS
};

static void sort_by_digit(const smd_sort_item_t *from, smd_sort_item_t *to, size_t count,
                          unsigned shift)
{
    size_t starts[DIGITS + 1] = {0};

    for (size_t i = 0; i < count; i++)
        starts[(from[i].key >> shift) % DIGITS + 1]++;
    for (size_t digit = 1; digit < DIGITS; digit++)
        starts[digit] += starts[digit - 1];
    for (size_t i = 0; i < count; i++)
        to[starts[(from[i].key >> shift) % DIGITS]++] = from[i];
}

const smd_sort_item_t *smd_sort_items(smd_sort_item_t *items, smd_sort_item_t *spare, size_t count)
{
    uint64_t varying = 0;
    bool is_sorted = true;

    for (size_t i = 1; i < count; i++) {
        varying |= items[i].key ^ items[0].key;
        is_sorted &= items[i - 1].key <= items[i].key;
    }
    for (unsigned shift = 0; !is_sorted && shift < 64; shift += DIGIT_BITS) {
        smd_sort_item_t *sorted = spare;

        if ((varying >> shift) % DIGITS == 0)
            continue;
        sort_by_digit(items, sorted, count, shift);
        spare = items;
        items = sorted;
    }
    return items;
}
