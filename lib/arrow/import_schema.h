/* The columns that an Arrow schema gives. Each is a path from the stream's arrays to one leaf. */
#ifndef SMD_ARROW_IMPORT_SCHEMA_H
#define SMD_ARROW_IMPORT_SCHEMA_H

#include "base/dtype.h"

#include <shmds_arrow.h>

typedef enum {
    SMD_ARROW_STRUCT,
    SMD_ARROW_FIXED_LIST,
    SMD_ARROW_LIST,
    SMD_ARROW_LIST_VIEW,
    SMD_ARROW_DICTIONARY,
    SMD_ARROW_RUNS,

    /* The leaves. */
    SMD_ARROW_NULL,
    SMD_ARROW_BITS,
    SMD_ARROW_PLAIN,
    SMD_ARROW_TIME, /* any count of time units */
    SMD_ARROW_DECIMAL,
    SMD_ARROW_STRING,
    SMD_ARROW_STRING_VIEW,
    SMD_ARROW_FIXED_STRING
} smd_arrow_layout_t;

/* The logical axes of a permuted tensor, with strides in elements. */
typedef struct {
    size_t ndim;
    uint64_t shape[SHMDS_MAX_DIMS], strides[SHMDS_MAX_DIMS];
} smd_arrow_axes_t;

typedef struct {
    smd_arrow_layout_t layout;
    shmds_type_t integer;   /* of offsets, indices, run ends or times */
    uint64_t size;          /* bytes in a value; elements in a fixed list; fields in a struct */
    uint64_t child;         /* the field of a struct that the path takes */
    int scale;              /* of a decimal */
    bool ordered;           /* of a dictionary */
    smd_arrow_axes_t *axes; /* NULL unless a fixed list is a permuted tensor */
} smd_arrow_step_t;

typedef struct {
    char *name;
    const char *dtype; /* of the leaf; utf8 or binary for any string */
    const char *zone;  /* of a timestamp, in the schema; otherwise NULL */
    bool is_text;
    bool ragged;
    bool fixed_width;   /* its strings are stored as U or S */
    bool as_codes;      /* the step before the leaf is a dictionary, which gives the labels */
    bool reports_lists; /* it is the first column below its list */
    size_t ndim;
    uint64_t *shape;
    size_t step_count;
    smd_arrow_step_t *steps; /* the last is the leaf */

    /* What has been read, for warnings. */
    bool is_new;
    uint64_t null_lists, strings, string_bytes, widest;
} smd_arrow_column_t;

typedef struct {
    smd_arrow_column_t *columns;
    size_t count;
} smd_arrow_columns_t;

/* Refuses what cannot be stored. `out` starts as zeros; free it even after a failure. */
shmds_status_t smd_import_schema(const struct ArrowSchema *schema,
                                 const shmds_arrow_options_t *options, smd_arrow_columns_t *out);
void smd_arrow_columns_free(smd_arrow_columns_t *columns);

#endif
