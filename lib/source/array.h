/* What a header says about the array behind it, whatever the format.
 *
 * An array is items in C or Fortran order. An item is one element, or in a structured array a
 * record of fields. Each field becomes a column. */
#ifndef SMD_SOURCE_ARRAY_H
#define SMD_SOURCE_ARRAY_H

#include "base/dtype.h"
#include "source/stream.h"

#define SMD_NPY_MAX_HEADER  ((size_t)1 << 20)
#define SMD_NPY_MAX_NESTING 16
#define SMD_MAX_PIECES      ((size_t)1 << 18)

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
} smd_array_piece_t;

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
    smd_array_piece_t *pieces; /* by rising `from` */
    size_t piece_count;
} smd_array_t;

/* These fill a zeroed array, which is to be freed even if they fail. The first two take a file's
 * first bytes, which may be anything. */
shmds_status_t smd_npy_parse(const uint8_t *bytes, size_t size, smd_array_t *array);
shmds_status_t smd_idx_parse(const uint8_t *bytes, size_t size, smd_array_t *array);
shmds_status_t smd_raw_describe(const shmds_source_t *source, uint64_t file_size,
                                smd_array_t *array);
/* Tells the format by content, and parses the header. */
shmds_status_t smd_array_read_header(smd_stream_t *stream, smd_array_t *array);
void smd_array_free(smd_array_t *array);

/* The size of the whole header, from a file's first bytes. */
#define SMD_NPY_MAGIC       "\x93NUMPY"
#define SMD_NPY_PREFIX_SIZE 12
#define SMD_IDX_PREFIX_SIZE 4
shmds_status_t smd_npy_header_size(const uint8_t *bytes, size_t size, size_t *out);
size_t smd_idx_header_size(const uint8_t *bytes, size_t size); /* 0 if it is not IDX */

/* "outer.inner", or whichever of them is not NULL. SHMDS_E_FORMAT if that is too long. */
shmds_status_t smd_column_name(const char *outer, const char *inner,
                               char out[SHMDS_MAX_COLUMN_NAME + 1]);

/* For the parsers. Adds a field of one element at the end of the item. */
shmds_status_t smd_array_add_field(smd_array_t *array, const char *name, const char *dtype,
                                   bool big_endian);
shmds_status_t smd_array_add_padding(smd_array_t *array, uint64_t size);

/* The end of the item at some moment. */
typedef struct {
    size_t field, piece;
    uint64_t offset;
} smd_mark_t;

static inline smd_mark_t smd_array_mark(const smd_array_t *array)
{
    return (smd_mark_t){array->field_count, array->piece_count, array->item_size};
}

/* Turns all that was added since `mark` into a sub-array of `count` such. */
shmds_status_t smd_array_repeat(smd_array_t *array, smd_mark_t mark, uint64_t count);

/* Completes an array whose shape, fields and start are set. Afterwards no size overflows. */
shmds_status_t smd_array_finish(smd_array_t *array);

/* SHMDS_E_FORMAT if the stream is too short for the array. The stream is of no further use. */
shmds_status_t smd_array_check_size(const smd_array_t *array, smd_stream_t *stream);

/* Copies rows to one target for each field, in C order, and counts their bytes on the meter. */
shmds_status_t smd_array_copy(const smd_array_t *array, smd_stream_t *stream, shmds_range_t rows,
                              uint8_t *const *targets);

/* Puts `size` copied bytes into the host's byte order, and makes booleans and masks 0 or 1. */
shmds_status_t smd_field_normalise(const smd_field_t *field, bool is_mask, uint8_t *values,
                                   uint64_t size, smd_meter_t *meter);

#endif
