/* What a segment holds and where: the private, validated form of its directory. */
#ifndef SMD_FORMAT_LAYOUT_H
#define SMD_FORMAT_LAYOUT_H

#include "base/dtype.h"
#include "base/system.h"

#define SMD_PAGE         4096
#define SMD_PART_ALIGN   64
#define SMD_MAX_COPIES   64
#define SMD_MAX_KEY_SIZE ((size_t)16 << 20)

typedef enum {
    SMD_VALUES,
    SMD_MASK,
    SMD_OFFSETS,
    SMD_PART_COUNT
} smd_part_t;

typedef struct {
    uint64_t offset;
    uint64_t size;
} smd_extent_t;

typedef struct {
    shmds_column_t info; /* its pointers lead to the fields below */
    uint64_t resident_entries;
    smd_extent_t parts[SMD_PART_COUNT]; /* from the start of a copy */
    smd_dtype_t dtype;
    uint64_t *shape; /* one allocation, with the name after it */
    char *name;
} smd_column_t;

/* How the pages were placed. */
typedef struct {
    uint32_t policy;  /* an smd_policy_kind_t */
    uint32_t refused; /* 1 if the kernel refused it, and "auto" carried on */
    uint32_t copy_count;
    uint32_t copy_nodes[SMD_MAX_COPIES]; /* each copy's NUMA node; UINT32_MAX if it is spread */
} smd_copies_t;

typedef struct {
    uint64_t rows;
    uint64_t bytes; /* of all columns, on all hosts */
    shmds_range_t resident;
    shmds_layout_t kind;
    smd_copies_t copies;
    uint64_t data_offset; /* of the first copy, in the file */
    uint64_t copy_size;   /* from one copy to the next */
    uint64_t data_end;
    smd_extent_t peers; /* in the file; its size is 0 if there is no such block */
    char *key;
    size_t column_count;
    smd_column_t *columns;
    smd_column_t **by_name; /* sorted */
} smd_layout_t;

/* Everything that decides a layout. */
typedef struct {
    uint64_t rows;
    shmds_range_t resident;
    shmds_layout_t kind;
    smd_copies_t copies;
    const char *key; /* or NULL */
    /* Only the descriptions count: `masked`, `ragged` and the total `entries` must be set. */
    const shmds_column_spec_t *columns;
    size_t column_count;
    const uint64_t *resident_entries; /* one for each column, read if ragged; NULL means all */
} smd_plan_t;

/* Checks the plan as a caller's input, and lays it out. */
shmds_status_t smd_layout_plan(const smd_plan_t *plan, smd_layout_t **out);
void smd_layout_free(smd_layout_t *layout);

/* The steps that planning and decoding share. `set_columns` makes room; `describe` checks one
 * column and works out the sizes of its parts; `index` checks that names are unique, sorts them and
 * sums the bytes. */
shmds_status_t smd_layout_set_columns(smd_layout_t *layout, uint64_t count, const char *key);
shmds_status_t smd_layout_describe(smd_layout_t *layout, size_t index,
                                   const shmds_column_spec_t *spec, uint64_t resident_entries);
shmds_status_t smd_layout_index(smd_layout_t *layout);

/* NULL if there is no such column. */
const smd_column_t *smd_layout_find(const smd_layout_t *layout, const char *name);

/* The same, or SHMDS_E_NOT_FOUND with the columns that `dataset` has. */
shmds_status_t smd_layout_column(const smd_layout_t *layout, const char *dataset, const char *name,
                                 const smd_column_t **out);

/* Where a part of a column starts in the file. */
static inline uint64_t smd_layout_offset(const smd_layout_t *layout, uint32_t copy,
                                         const smd_column_t *column, smd_part_t part)
{
    return layout->data_offset + copy * layout->copy_size + column->parts[part].offset;
}

#endif
