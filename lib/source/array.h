/* Where the values of an npy, IDX or raw array lie in its stream.
 *
 * An array is items in C or Fortran order. An item is one element, or in a structured array a
 * record of fields. Each field becomes a column.
 *
 * A parser starts with a zeroed array, which must be freed even if the parser fails. */
#ifndef SMD_SOURCE_ARRAY_H
#define SMD_SOURCE_ARRAY_H

#include "base/dtype.h"

#define SMD_MAX_FIELD_SPANS ((size_t)1 << 18)

#define SMD_HOST_IS_BIG_ENDIAN (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)

typedef struct {
    char *name; /* "outer.inner" if nested; NULL if the array is not structured */
    smd_dtype_t dtype;
    bool swapped; /* not in the host's byte order */
    size_t ndim;  /* within one item */
    uint64_t *shape;
    uint64_t size; /* bytes for one item */
} smd_field_t;

/* Adjacent bytes of an item that belong to one field. Only a field inside a sub-array of records
 * has more than one. */
typedef struct {
    size_t field;
    uint64_t from; /* offset in the item */
    uint64_t to;   /* offset in the field's bytes for that item */
    uint64_t size;
} smd_field_span_t;

typedef struct {
    size_t ndim; /* at least 1, and shape[0] is the number of rows */
    uint64_t shape[SHMDS_MAX_DIMS + 1];
    bool fortran;
    bool ends_file; /* bytes after the array mean that the file is something else */
    uint64_t item_size;
    uint64_t row_items;
    uint64_t start, end; /* of the items, in the stream */
    smd_field_t *fields;
    size_t field_count;
    smd_field_span_t *spans; /* by rising `from` */
    size_t span_count;
} smd_array_t;

void smd_array_free(smd_array_t *array);

/* "outer.inner", or whichever of them is not NULL. SHMDS_E_FORMAT if that is too long. */
shmds_status_t smd_column_name(const char *outer, const char *inner,
                               char out[SHMDS_MAX_COLUMN_NAME + 1]);

/* Adds a field of one element at the end of the item. */
shmds_status_t smd_array_add_field(smd_array_t *array, const char *name, const char *dtype,
                                   bool big_endian);
shmds_status_t smd_array_add_padding(smd_array_t *array, uint64_t size);

/* Where the item ends so far, while a parser is adding fields to it. */
typedef struct {
    size_t field, span;
    uint64_t offset;
} smd_item_end_t;

static inline smd_item_end_t smd_array_item_end(const smd_array_t *array)
{
    return (smd_item_end_t){array->field_count, array->span_count, array->item_size};
}

/* Turns everything that was added after `start` into a sub-array with `count` entries. */
shmds_status_t smd_array_repeat(smd_array_t *array, smd_item_end_t start, uint64_t count);

/* Completes an array whose shape, fields and start are set. Afterwards no size overflows. */
shmds_status_t smd_array_finish(smd_array_t *array);

#endif
