/* A column as readers see it. It says where each of its parts lies, so that no reader needs to know
 * how a dataset is stored. */
#ifndef SMD_DATASET_COLUMN_H
#define SMD_DATASET_COLUMN_H

#include "backing/backing.h"
#include "format/directory.h"

/* This host's bytes of the values, the mask or the offsets, from the first resident row. */
typedef struct {
    const uint8_t *bytes;
    uint64_t size;
    const smd_backing_t *backing; /* the file that holds them */
    uint64_t offset;              /* in that file */
} smd_location_t;

/* A plain value, good for as long as its dataset is held. Ragged offsets count from this host's
 * first entry, and may be damaged: check each pair against `resident_entries` before use. */
typedef struct {
    const shmds_column_t *info;
    size_t index;  /* among the dataset's columns */
    uint64_t rows; /* on all hosts */
    shmds_range_t resident;
    uint64_t resident_entries;
    smd_location_t parts[SMD_PART_COUNT];
} smd_column_t;

/* Column `index`, in one mirror of a segment whose backing is mapped. */
smd_column_t smd_column_locate(const smd_directory_t *directory, const smd_backing_t *backing,
                               uint32_t mirror, size_t index);

static inline bool smd_column_is_all_local(const smd_column_t *column)
{
    return column->resident.count == column->rows;
}

#endif
