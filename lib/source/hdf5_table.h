/* The functions of the module shmds-hdf5.so, which alone links libhdf5. */
#ifndef SMD_SOURCE_HDF5_TABLE_H
#define SMD_SOURCE_HDF5_TABLE_H

#include "base/dtype.h"

#include <jansson.h>

#define SMD_HDF5_TABLE     "smd_hdf5_table_1"
#define SMD_HDF5_MAX_FILLS 16

typedef enum {
    SMD_HDF5_AS_STORED,
    SMD_HDF5_ENDS_AT_NUL, /* a string; what follows its NUL may be anything */
    SMD_HDF5_SPACE_PADDED,
    SMD_HDF5_POINTER /* to a string of any length, or NULL */
} smd_hdf5_form_t;

/* The part of an item that becomes one column. */
typedef struct {
    char name[SHMDS_MAX_COLUMN_NAME + 1]; /* "outer.inner"; empty unless in a compound */
    char dtype[SMD_DTYPE_NAME_SIZE];
    smd_hdf5_form_t form;
    bool big_endian;
    size_t offset;
    size_t element_size; /* in the item */
    size_t ndim;         /* within one item */
    uint64_t shape[SHMDS_MAX_DIMS];
    json_t *attrs;
} smd_hdf5_field_t;

/* Items are read in the file's own type, so libhdf5 converts no value. */
typedef struct {
    int64_t id, type;
    size_t ndim; /* at least 1: a scalar is one row */
    uint64_t shape[SHMDS_MAX_DIMS];
    uint64_t stored_shape[SHMDS_MAX_DIMS]; /* less, if a NetCDF variable ends early */
    uint8_t padding[8];                    /* the item that stands beyond the stored shape */
    uint64_t chunk[SHMDS_MAX_DIMS];        /* all 1 unless `is_chunked` */
    bool is_chunked;
    bool is_deflated; /* and has no other filter, except a shuffle before it */
    bool is_shuffled;
    bool has_pointers;
    size_t item_size;
    smd_hdf5_field_t *fields;
    size_t field_count;

    /* The values that mean missing, in the file's byte order. Only for plain numbers. */
    uint8_t fills[SMD_HDF5_MAX_FILLS][8];
    size_t fill_count;
} smd_hdf5_dataset_t;

/* A block of a dataset. */
typedef struct {
    uint64_t origin[SHMDS_MAX_DIMS];
    uint64_t extent[SHMDS_MAX_DIMS];
} smd_hdf5_box_t;

typedef struct {
    /* Around every other call. Errors go to `report`, and libhdf5 prints none. */
    void (*enter)(void (*report)(const char *message));
    void (*leave)(void);

    shmds_status_t (*open_file)(const char *path, int64_t *file);
    void (*close_file)(int64_t file);

    /* Appends {"path", "name", "shape"} for the dataset at `path`, or for each below the group
     * there. SHMDS_E_NOT_FOUND if there is neither. */
    shmds_status_t (*list)(int64_t file, const char *path, json_t *list);

    /* Start with zeros, and close it even after a failure. */
    shmds_status_t (*open_dataset)(int64_t file, const char *path, smd_hdf5_dataset_t *out);
    void (*close_dataset)(smd_hdf5_dataset_t *dataset);

    /* Decodes a box into C order. If it has pointers, free their strings afterwards. */
    shmds_status_t (*read_box)(const smd_hdf5_dataset_t *dataset, const smd_hdf5_box_t *box,
                               void *items);
    void (*free_strings)(const smd_hdf5_dataset_t *dataset, uint64_t count, void *items);

    /* Reads a chunk as it is stored. `size` is 0 if it was never written or exceeds `room`. Bit i
     * of `skipped` is set if filter i was not applied to it. */
    shmds_status_t (*read_chunk)(const smd_hdf5_dataset_t *dataset, const uint64_t *origin,
                                 void *bytes, size_t room, size_t *size, uint32_t *skipped);
} smd_hdf5_table_t;

/* Loads the module on first use. SHMDS_E_UNSUPPORTED if it or libhdf5 is missing. */
shmds_status_t smd_hdf5_load(void);

/* After a load. Gives the table to one thread at a time, since libhdf5 is often not built for
 * threads, and holds off forks until the unlock. */
const smd_hdf5_table_t *smd_hdf5_lock(void);
void smd_hdf5_unlock(void);

#endif
