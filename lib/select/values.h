/* A lookup that reads the value of each row from a column, or from a caller's array. */
#ifndef SMD_SELECT_VALUES_H
#define SMD_SELECT_VALUES_H

#include "base/dtype.h"
#include "base/wait.h"
#include "rows/lookup.h"
#include "select/dictionary.h"

typedef struct smd_value_reader smd_value_reader_t;

/* One row's elements, in a buffer that may be changed. */
typedef struct {
    uint64_t row;
    uint8_t *data;
    const uint8_t *mask; /* or NULL */
    size_t elements;
    size_t mask_size; /* as many as elements, or 1 for a utf8 or binary row */
} smd_row_value_t;

/* What values are used for: which types are accepted, and which word the lookup gives for a row. */
typedef struct {
    bool (*accepts)(shmds_type_t type); /* of one element a row; NULL takes any column */
    const char *wants;                  /* those types, for an error message */
    shmds_status_t (*interpret)(smd_value_reader_t *values, const smd_row_value_t *value,
                                uint64_t *out);
} smd_use_t;

extern const smd_use_t smd_as_flags, smd_as_completeness, smd_as_labels, smd_as_weights,
    smd_as_times;

struct smd_value_reader {
    smd_row_lookup_t lookup;
    const smd_use_t *use;
    const char *argument; /* the name by which the caller knows them */
    smd_throttle_t throttle;
    shmds_values_t source;
    smd_dtype_t dtype;
    bool masked, ragged;
    size_t row_elements; /* of an entry, if ragged */

    smd_dictionary_t labels;
    struct {
        double step;
        __int128_t whole; /* the last time that was read, in one of these two forms */
        double real;
    } time;
};

/* Checks the values against their use and the selection's dataset. They must then stay at this
 * address. Close them even after a failure; a zeroed struct may be closed too. */
shmds_status_t smd_values_open(smd_value_reader_t *values, const shmds_values_t *source,
                               const char *argument, const smd_use_t *use, const shmds_rows_t *rows,
                               const shmds_progress_t *progress);
void smd_values_close(smd_value_reader_t *values);

/* SHMDS_E_INVALID unless `count` is the number of rows in the selection's dataset. */
shmds_status_t smd_values_check_count(const shmds_rows_t *rows, const char *argument,
                                      uint64_t count);

/* Whether a type has a NaN or a NaT. */
bool smd_type_can_be_missing(shmds_type_t type);

#endif
