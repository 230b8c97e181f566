/* A strip: consecutive elements, converted with operands that may differ for each of them. */
#ifndef SMD_KERNEL_STRIP_H
#define SMD_KERNEL_STRIP_H

#include <shmds.h>

enum {
    SMD_STRIP_LANES = 16 /* of the widest vector, and so the fewest elements in a strip */
};

/* Element i has its value at `at + i * step`. With a step of 0, `at` has SMD_STRIP_LANES copies. */
typedef struct {
    const uint8_t *at; /* NULL if there is no such operand */
    size_t step;
} smd_strip_values_t;

/* For a floating-point result the operands are float, or double if that is `to`, and each element
 * is x * scale + offset; then `nan` if that is NaN; then `fill` if its mask byte is set. For an
 * integer result there are no operands. */
typedef struct {
    shmds_type_t from, to;
    uint8_t *out;
    const uint8_t *in; /* apart from `out` */
    size_t count;
    uintptr_t later;     /* as many bytes as `in` has are prefetched from here */
    bool stream;         /* as in smd_runs_t; the caller ends with a fence */
    const uint8_t *mask; /* NULL for no fill */
    smd_strip_values_t scale, offset, nan, fill;
} smd_strip_t;

#endif
