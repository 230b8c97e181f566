/* The elements of an Arrow leaf, in the form in which they are stored. */
#ifndef SMD_ARROW_IMPORT_VALUES_H
#define SMD_ARROW_IMPORT_VALUES_H

#include "arrow/import_path.h"

/* The pointers lead into the array or into scratch memory. Missing elements hold anything. */
typedef struct {
    char dtype[SMD_DTYPE_NAME_SIZE];
    const void *data;
    const uint64_t *offsets;      /* for utf8 and binary */
    uint64_t string_bytes, width; /* for U and S: the bytes in Arrow, and in one element here */
} smd_arrow_values_t;

/* The cursor has entered the leaf. */
shmds_status_t smd_arrow_values(const smd_arrow_cursor_t *cursor, const smd_arrow_step_t *leaf,
                                smd_arrow_values_t *out);

#endif
