/* Following some rows of a batch down a column's path, to the elements that they have in its leaf.
 * Every position is checked against its array's length before it is used. */
#ifndef SMD_ARROW_IMPORT_PATH_H
#define SMD_ARROW_IMPORT_PATH_H

#include "arrow/import_schema.h"
#include "base/error.h"

#define SMD_ARROW_SCRATCH_BYTES ((uint64_t)4 << 20)

/* Memory that lasts for one block of rows. */
typedef struct {
    struct smd_arrow_allocation *allocations;
    uint64_t size;
    bool limited;   /* a request past the total above fails, so that fewer rows are tried */
    bool too_large; /* that has happened */
} smd_arrow_scratch_t;

/* Room for `count` items, and one more. NULL, with an error, on failure. */
void *smd_arrow_allocate(smd_arrow_scratch_t *scratch, uint64_t count, uint64_t size);
void smd_arrow_scratch_free(smd_arrow_scratch_t *scratch);

/* Elements of one array: a range, or else those at `positions`. The position of a missing element
 * in that list means nothing. */
typedef struct {
    const smd_arrow_column_t *column;
    smd_arrow_scratch_t *scratch;
    const struct ArrowArray *array;
    uint64_t first, count;
    uint64_t *positions;
    uint8_t *missing; /* NULL if none is */

    uint64_t *offsets; /* of the rows, once a list has been passed */
    uint64_t null_lists;
} smd_arrow_cursor_t;

/* Checks the array and the positions, counts them from the start of its buffers, and adds its nulls
 * to the missing elements. */
shmds_status_t smd_arrow_enter(smd_arrow_cursor_t *cursor, const smd_arrow_step_t *step);

/* Moves from an array that has been entered to its child or its dictionary. */
shmds_status_t smd_arrow_descend(smd_arrow_cursor_t *cursor, const smd_arrow_step_t *step);

/* SHMDS_E_FORMAT, for an array that breaks Arrow's rules. */
static inline shmds_status_t smd_arrow_fail_damaged(const smd_arrow_cursor_t *cursor,
                                                    const char *fault)
{
    return smd_fail(SHMDS_E_FORMAT,
                    "the Arrow array of column \"%s\" is not valid: %s; correct the program or "
                    "the file that it came from",
                    cursor->column->name, fault);
}

static inline uint64_t smd_arrow_position(const smd_arrow_cursor_t *cursor, uint64_t i)
{
    return cursor->positions != NULL ? cursor->positions[i] : cursor->first + i;
}

static inline bool smd_arrow_is_missing(const smd_arrow_cursor_t *cursor, uint64_t i)
{
    return cursor->missing != NULL && cursor->missing[i] != 0;
}

static inline bool smd_arrow_bit(const void *bits, uint64_t position)
{
    return ((const uint8_t *)bits)[position / 8] >> position % 8 & 1;
}

#endif
