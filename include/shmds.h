/* shmds: a training dataset held once for any number of worker processes.
 *
 * Rules that hold for every call:
 *
 * - Calls are thread-safe, and may be used in a forked child.
 * - A call that can fail returns a status, writes its outputs only on success, and leaves the
 *   cause and the fix in shmds_last_error().
 * - An object that comes back through `out` is the caller's to release. Objects may be released
 *   in any order, and releasing NULL does nothing.
 * - Sizes are in bytes, and a buffer may be larger than needed.
 * - Every options pointer may be NULL. A struct that starts with `struct_size` can grow: zero it,
 *   set `struct_size` to its sizeof, then set what you need. Zero always means the default. A
 *   field that is set but unknown to the library is SHMDS_E_UNSUPPORTED.
 * - The library never prints, exits or installs a signal handler.
 */
#ifndef SHMDS_H
#define SHMDS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

typedef struct shmds_dataset shmds_dataset_t; /* rows by named columns; never changes */
typedef struct shmds_draft shmds_draft_t;     /* a dataset that is being filled */
typedef struct shmds_view shmds_view_t;       /* points into a column, and keeps it alive */
typedef struct shmds_rows shmds_rows_t;       /* a selection: a sequence of row numbers */
typedef struct shmds_group shmds_group_t;     /* the ranks of a job */

/* ---- Errors, messages and progress ---------------------------------------------------------- */

typedef enum {
    SHMDS_OK = 0,
    SHMDS_E_INVALID,     /* an argument is wrong */
    SHMDS_E_NOT_FOUND,   /* no such dataset, column or file */
    SHMDS_E_EXISTS,      /* the name is taken */
    SHMDS_E_CONFLICT,    /* the name holds other data than was asked for */
    SHMDS_E_NO_SPACE,    /* the segment folder is too small */
    SHMDS_E_NO_MEMORY,   /* the host, the cgroup or the process has too little memory */
    SHMDS_E_FORMAT,      /* a file or segment is damaged, or of an unknown kind */
    SHMDS_E_RANGE,       /* a row number or position is out of range */
    SHMDS_E_REMOTE,      /* the rows are on another host, so they cannot be viewed */
    SHMDS_E_PEER,        /* another host or rank has died or is silent */
    SHMDS_E_TIMEOUT,     /* the time to wait has run out */
    SHMDS_E_CANCELLED,   /* the progress callback asked to stop */
    SHMDS_E_UNSUPPORTED, /* valid, but beyond this build or this machine */
    SHMDS_E_SYSTEM,      /* a system call failed */
    SHMDS_E_GROWTH,      /* private memory grew past a watch's limit */
    SHMDS_E_COPY         /* the same, and the growth was a copy of the dataset */
} shmds_status_t;

/* This thread's last failure: cause, figures, fix. One line of valid UTF-8 without control
 * characters, valid until this thread's next call. */
const char *shmds_last_error(void);

/* "NO_SPACE" for SHMDS_E_NO_SPACE, and so on. */
const char *shmds_status_name(shmds_status_t status);

/* The library's version, such as "0.1.0". */
const char *shmds_version(void);

/* Sends warnings to `log`, from any thread; with NULL, the default, they are dropped. */
typedef void (*shmds_log_fn)(void *context, const char *message);
void shmds_set_log(shmds_log_fn log, void *context);

/* Whatever works or waits for long calls `report` on the caller's thread, several times a second.
 * `stage` is a word such as "waiting", "reserving" or "reading"; `total` is 0 when unknown.
 * Return true to carry on, or false to end the call with SHMDS_E_CANCELLED. */
typedef struct {
    bool (*report)(void *context, const char *stage, uint64_t done, uint64_t total);
    void *context;
} shmds_progress_t;

/* ---- Columns -------------------------------------------------------------------------------- */

#define SHMDS_MAX_NAME        128   /* characters in a dataset's name */
#define SHMDS_MAX_NAMESPACE   64    /* characters in a namespace */
#define SHMDS_MAX_COLUMN_NAME 255   /* bytes in a column's name */
#define SHMDS_MAX_COLUMNS     65536 /* columns in a dataset */
#define SHMDS_MAX_DIMS        32    /* dimensions of a row */
#define SHMDS_ID_SIZE         16    /* bytes in a dataset's id */

/* An element type is spelled as in numpy, since some carry a width or a unit: "bool", "int8" to
 * "uint64", "float16", "bfloat16", "float32", "float64", "complex64", "complex128",
 * "datetime64[ns]", "timedelta64[15m]", "S10" (bytes) and "U10" (UTF-32). This is its kind. */
typedef enum {
    SHMDS_TYPE_DEFAULT = 0, /* in options: as stored */
    SHMDS_BOOL,
    SHMDS_INT8,
    SHMDS_INT16,
    SHMDS_INT32,
    SHMDS_INT64,
    SHMDS_UINT8,
    SHMDS_UINT16,
    SHMDS_UINT32,
    SHMDS_UINT64,
    SHMDS_FLOAT16,
    SHMDS_BFLOAT16,
    SHMDS_FLOAT32,
    SHMDS_FLOAT64,
    SHMDS_COMPLEX64,
    SHMDS_COMPLEX128,
    SHMDS_DATETIME64,
    SHMDS_TIMEDELTA64,
    SHMDS_BYTES,
    SHMDS_UNICODE
} shmds_type_t;

/* A column as stored, in C order and native byte order. The library owns it, for as long as the
 * handle or view that gave it, and may add fields at the end.
 *
 * A row of a ragged column is any number of entries; `shape`, `row_elements` and `row_size` then
 * describe one entry. */
typedef struct {
    const char *name;
    const char *dtype;
    shmds_type_t type;
    bool masked; /* has a byte for each element: 1 means missing, and the element is zero */
    bool ragged;
    size_t element_size;
    size_t ndim; /* of a row: 0 for one element a row */
    const uint64_t *shape;
    uint64_t row_elements;
    uint64_t row_size;
    uint64_t entries; /* of a ragged column, on all hosts; for others, the number of rows */
    uint64_t bytes;   /* values, mask and offsets, on all hosts */
} shmds_column_t;

/* A column to be made. Whatever `data`, `mask` and `offsets` point to is copied in. */
typedef struct {
    size_t struct_size;
    const char *name;
    const char *dtype;
    size_t ndim; /* of a row, or of an entry if ragged */
    const uint64_t *shape;
    bool masked;      /* implied by `mask` */
    bool ragged;      /* implied by `offsets` */
    uint64_t entries; /* of a ragged column; taken from `offsets` if those are given */
    const void *data;
    const uint8_t *mask;     /* non-zero means missing */
    const uint64_t *offsets; /* rows + 1 of them, rising from 0 */
} shmds_column_spec_t;

/* Rows `first` to `first + count - 1`. */
typedef struct {
    uint64_t first;
    uint64_t count;
} shmds_range_t;

/* ---- Making a dataset ----------------------------------------------------------------------- */

/* A name is 1 to 128 of A-Z a-z 0-9 . _ - and starts with a letter or digit; NULL gives a fresh
 * unique one. Names are per user and per namespace. All space is reserved before anything is
 * written, so a shortage is SHMDS_E_NO_SPACE or SHMDS_E_NO_MEMORY, never a signal. A call that
 * fails leaves nothing behind. */

typedef enum {
    SHMDS_HELD = 0,  /* goes with its last handle or view, in any process */
    SHMDS_PERSISTENT /* goes once it is removed by name and its last holder is gone */
} shmds_lifetime_t;

typedef enum {
    SHMDS_SINGLE = 0, /* made without a group */
    SHMDS_SHARD,      /* each host holds one range of rows */
    SHMDS_REPLICATE   /* each host holds all rows */
} shmds_layout_t;

typedef struct {
    size_t struct_size;
    const char *name_space; /* default: SHMDS_NAMESPACE, the scheduler's job, or "default" */
    shmds_lifetime_t lifetime;
    shmds_layout_t layout; /* required with `group` */
    shmds_group_t *group;  /* makes the call collective */
    bool balance;          /* spread the ranks' parts over the hosts by their usable memory */
    const char *numa;      /* "auto" (default), "mirror", "local" or a NUMA node's number */
    shmds_progress_t progress;
} shmds_create_options_t;

/* Copies columns from memory. SHMDS_E_EXISTS if the name is taken. In a group, `rows` and
 * `columns` are this rank's part; parts join in rank order, and a rank may pass no columns. */
shmds_status_t shmds_create(const char *name, uint64_t rows, const shmds_column_spec_t *columns,
                            size_t count, const shmds_create_options_t *options,
                            shmds_dataset_t **out);

/* Loads npy, npz and IDX files, told apart by content. A source is FILE, COLUMN=FILE or
 * COLUMN=FILE.npz:MEMBER. Of many callers one reads the files; the rest wait and attach. If the
 * name holds other sources, or the files have changed: SHMDS_E_CONFLICT. */
shmds_status_t shmds_load(const char *name, const char *const *sources, size_t count,
                          const shmds_create_options_t *options, shmds_dataset_t **out);

typedef struct {
    size_t struct_size;
    const char *path;
    const char *column; /* default: named after the file or the member */
    const char *member; /* of an npz; default: all of them */
    bool is_mask;       /* this is the mask of `column`, which another source gives */

    /* Setting `dtype` makes it a raw file: `offset` bytes to skip, then rows to the end. */
    bool big_endian;
    const char *dtype;
    size_t ndim; /* of a row */
    const uint64_t *shape;
    uint64_t offset;
} shmds_source_t;

/* As shmds_load, with sources as structs: for raw files and masks. */
shmds_status_t shmds_load_sources(const char *name, const shmds_source_t *sources, size_t count,
                                  const shmds_create_options_t *options, shmds_dataset_t **out);

/* Starts a dataset to be filled in place; it begins as zeros. Openers wait until it is sealed.
 * SHMDS_E_EXISTS if the name is taken. In a group `rows` is the total, and each rank fills
 * shmds_draft_range(). Threads and forked children may help to fill a draft, but only its maker
 * may seal it, after they have finished. */
shmds_status_t shmds_build(const char *name, uint64_t rows, const shmds_column_spec_t *columns,
                           size_t count, const shmds_create_options_t *options,
                           shmds_draft_t **out);

/* Where to write a column, from the first row of shmds_draft_range(). NULL for what it lacks. */
typedef struct {
    void *data;
    uint8_t *mask;
    uint64_t *offsets;
} shmds_buffers_t;

shmds_status_t shmds_draft_buffers(shmds_draft_t *draft, const char *column, shmds_buffers_t *out);
shmds_range_t shmds_draft_range(const shmds_draft_t *draft);

/* Zeroes masked elements, checks offsets, and publishes the dataset; a failure discards it.
 * Either way the buffers stay mapped until the draft is released, but are private from now on:
 * a late write in this process cannot reach the dataset. One by a child that was forked before the
 * seal still can, so such a child must have stopped writing. Until its release the draft also
 * holds the dataset. */
shmds_status_t shmds_draft_seal(shmds_draft_t *draft, shmds_dataset_t **out);

/* Gives up an unsealed draft's name and memory now, leaving its buffers mapped as scratch. */
void shmds_draft_discard(shmds_draft_t *draft);

/* Frees the draft, and discards it if it was not sealed. */
void shmds_draft_release(shmds_draft_t *draft);

/* Opens the dataset, or has `make` make it: of many callers one runs `make`, and the rest wait.
 * If that one fails or dies, the next takes over. A dataset made under another `key` is
 * SHMDS_E_CONFLICT; NULL is the empty key.
 *
 * `make` calls shmds_draft_define() once, fills what the specs did not bring, and returns
 * SHMDS_OK; any other status discards the draft and is passed on. It does not seal or release the
 * draft, but may keep its buffers mapped with shmds_draft_retain(). */
typedef shmds_status_t (*shmds_make_fn)(void *context, shmds_draft_t *draft);
shmds_status_t shmds_open_or_create(const char *name, const char *key, shmds_make_fn make,
                                    void *context, const shmds_create_options_t *options,
                                    shmds_dataset_t **out);
shmds_status_t shmds_draft_define(shmds_draft_t *draft, uint64_t rows,
                                  const shmds_column_spec_t *columns, size_t count);
shmds_draft_t *shmds_draft_retain(shmds_draft_t *draft);

/* ---- Opening and holding -------------------------------------------------------------------- */

typedef struct {
    size_t struct_size;
    const char *name_space;
    double timeout;    /* seconds to wait for an absent name, then SHMDS_E_TIMEOUT */
    const uint8_t *id; /* accept only the dataset with this id; another is SHMDS_E_NOT_FOUND */
    shmds_progress_t progress;
} shmds_open_options_t;

/* Waits for a dataset that is being built, for as long as its builder lives. An absent one is
 * SHMDS_E_NOT_FOUND, unless the options give a time to wait. */
shmds_status_t shmds_open(const char *name, const shmds_open_options_t *options,
                          shmds_dataset_t **out);

/* Frees the name. Holders carry on, and the memory returns after the last of them. */
shmds_status_t shmds_remove(const char *name, const shmds_open_options_t *options);

/* A handle is counted, and belongs to no scope or thread. A forked child holds what its parent
 * held. Exit, exec and death drop a process's holds. */
shmds_dataset_t *shmds_retain(shmds_dataset_t *dataset);
void shmds_release(shmds_dataset_t *dataset);

/* Drops this process's holds as exit() does, leaving the data readable. Call it before _exit(),
 * or a dataset whose last holder this was keeps its memory until the next create or open. With
 * a `status` of 0, a rank that made a shard may first wait for other hosts, as in exit(0). */
void shmds_at_exit(int status);

/* What these return lives as long as the handle. */
const char *shmds_name(const shmds_dataset_t *dataset);
const char *shmds_namespace(const shmds_dataset_t *dataset);
const uint8_t *shmds_id(const shmds_dataset_t *dataset); /* SHMDS_ID_SIZE random bytes */
shmds_lifetime_t shmds_lifetime(const shmds_dataset_t *dataset);
shmds_layout_t shmds_layout(const shmds_dataset_t *dataset);
uint64_t shmds_row_count(const shmds_dataset_t *dataset);
uint64_t shmds_byte_count(const shmds_dataset_t *dataset);       /* all columns, on all hosts */
shmds_range_t shmds_local_range(const shmds_dataset_t *dataset); /* the rows on this host */
size_t shmds_column_count(const shmds_dataset_t *dataset);
/* NULL past the last column. */
const shmds_column_t *shmds_column_at(const shmds_dataset_t *dataset, size_t index);
shmds_status_t shmds_column(const shmds_dataset_t *dataset, const char *column,
                            const shmds_column_t **out);

/* ---- Views ---------------------------------------------------------------------------------- */

/* A whole column, read-only. SHMDS_E_REMOTE if some rows are on another host. */
shmds_status_t shmds_view(shmds_dataset_t *dataset, const char *column, shmds_view_t **out);

/* This host's rows of a column: row 0 of the view is the first of shmds_local_range(). */
shmds_status_t shmds_view_local(shmds_dataset_t *dataset, const char *column, shmds_view_t **out);

/* The dataset's rows that a selection names. SHMDS_E_REMOTE if any is on another host. */
shmds_status_t shmds_view_rows(shmds_dataset_t *dataset, const char *column, shmds_rows_t *rows,
                               shmds_view_t **out);

/* Row i of the result is the very row of `view` that the selection names at position i.
 * SHMDS_E_RANGE if it names a row that `view` lacks. */
shmds_status_t shmds_view_select(shmds_view_t *view, shmds_rows_t *rows, shmds_view_t **out);

/* A whole column whose values and mask may be written, for code that insists on it. Each page
 * that is written becomes a private copy; nobody else sees the change. */
shmds_status_t shmds_view_private(shmds_dataset_t *dataset, const char *column, shmds_view_t **out);

const shmds_column_t *shmds_view_column(const shmds_view_t *view);
uint64_t shmds_view_row_count(const shmds_view_t *view);

/* All rows at once. NULL for a view of a selection, and for what the column lacks. */
const void *shmds_view_data(const shmds_view_t *view);
const uint8_t *shmds_view_mask(const shmds_view_t *view);
const uint64_t *shmds_view_offsets(const shmds_view_t *view); /* row count + 1, from 0 */
/* As shmds_view_data() for a private view; NULL for any other. */
void *shmds_view_writable(shmds_view_t *view);

/* One row. NULL, or 0, if it is out of range. */
const void *shmds_view_row(const shmds_view_t *view, uint64_t row);
const uint8_t *shmds_view_row_mask(const shmds_view_t *view, uint64_t row);
uint64_t shmds_view_row_length(const shmds_view_t *view, uint64_t row); /* 1 unless ragged */

shmds_view_t *shmds_view_retain(shmds_view_t *view);
void shmds_view_release(shmds_view_t *view);

/* Whether these bytes lie in a dataset's shared memory. False for private views. */
bool shmds_is_shared(const void *address, size_t size);

/* Every row of the dataset, in order. */
shmds_status_t shmds_rows_all(const shmds_dataset_t *dataset, shmds_rows_t **out);

#include "shmds/selections.h"

#include "shmds/reading.h"

#include "shmds/groups.h"

#include "shmds/remote.h"

#include "shmds/placement.h"

#include "shmds/audit.h"

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
