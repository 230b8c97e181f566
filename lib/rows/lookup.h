/* The callback through which a selection learns about the values of its rows. */
#ifndef SMD_ROWS_LOOKUP_H
#define SMD_ROWS_LOOKUP_H

#include <shmds.h>

/* The most rows that are computed, or looked up, at a time. */
#define SMD_ROWS_BLOCK 1024

/* Gives a 64-bit word for each row. A selection looks up its rows once, from first to last.
 *
 * - A lookup of labels numbers the different values from 0, in the order in which it meets them.
 * - A lookup of weights gives the bits of a finite double whose sign bit is clear.
 * - A lookup of times is asked for ascending rows, and gives an smd_time_gap_t. */
typedef struct {
    shmds_status_t (*read)(void *context, const uint64_t *rows, size_t count, uint64_t *out);
    void *context;
} smd_row_lookup_t;

/* How a row's time compares with that of the row that was looked up before it. */
typedef enum {
    SMD_TIME_MISSING,
    SMD_TIME_JUMPS,
    SMD_TIME_FOLLOWS /* it is exactly one step later */
} smd_time_gap_t;

#endif
