/* A scale, an offset or a stand-in value for every element of a result, laid out for strips. */
#ifndef SMD_KERNEL_OPERAND_H
#define SMD_KERNEL_OPERAND_H

#include "kernel/strip.h"

/* Either a pattern with a value for each element, if `repeat` is 1; or else SMD_STRIP_LANES copies
 * of each value, which `repeat` elements share. After `count` values it starts again. */
typedef struct {
    uint8_t *table; /* NULL if there is no such operand */
    size_t size;    /* of a value */
    size_t count;
    uint64_t repeat;
    size_t given, copies; /* the table starts with this many values, each so many times */
} smd_operand_t;

/* For `count` values of `size` bytes, of which each stands for `repeat` elements in a row. It gives
 * the bytes that the table needs, or SIZE_MAX. */
size_t smd_operand_plan(smd_operand_t *operand, size_t count, uint64_t repeat, size_t size);

/* Once `table` is set, write each value to its place, and then spread them. */
static inline void *smd_operand_place(const smd_operand_t *operand, size_t index)
{
    return operand->table + index * operand->copies * operand->size;
}
void smd_operand_spread(const smd_operand_t *operand);

/* A position in the result. */
typedef struct {
    size_t index;
    uint64_t left; /* elements before the index changes, or before a pattern ends */
} smd_operand_cursor_t;

smd_operand_cursor_t smd_operand_seek(const smd_operand_t *operand, uint64_t element);

/* Good for `cursor.left` elements, and readable for SMD_STRIP_LANES at least. */
static inline smd_strip_values_t smd_operand_values(const smd_operand_t *operand,
                                                    smd_operand_cursor_t cursor)
{
    if (operand->repeat == 1)
        return (smd_strip_values_t){operand->table + cursor.index * operand->size, operand->size};
    return (smd_strip_values_t){smd_operand_place(operand, cursor.index), 0};
}

/* `count` is at most `cursor->left`. */
static inline void smd_operand_advance(const smd_operand_t *operand, smd_operand_cursor_t *cursor,
                                       size_t count)
{
    bool is_pattern = operand->repeat == 1;

    cursor->left -= count;
    cursor->index += is_pattern ? count : cursor->left == 0;
    if (cursor->index == operand->count)
        cursor->index = 0;
    if (cursor->left == 0)
        cursor->left = is_pattern ? operand->count : operand->repeat;
}

#endif
