/* ---- Gathering ------------------------------------------------------------------------------ */

/* A gather copies rows, in the caller's order, into buffers that the caller owns. It works the
 * same wherever the rows are. A wrong row number is SHMDS_E_RANGE and a short or missing buffer
 * SHMDS_E_INVALID; both are found before anything is written. After any other failure the
 * buffers hold unspecified values. Buffers need no alignment beyond that of their C type. */

typedef struct {
    size_t struct_size;

    /* Converts a column of numbers to float16, bfloat16, float32 or float64, as
     * x * scale + offset. The three operands and both results are rounded to float32, or to
     * float64 for that type. With a scale or an offset, integers become float32 by default. */
    shmds_type_t type;
    bool has_scale; /* makes a scale of 0 mean 0, not 1 */
    double scale;
    double offset;

    /* A masked column needs `mask` or `fill`. For other columns `mask` receives zeros. */
    uint8_t *mask; /* receives a byte for each element of the result */
    size_t mask_size;
    const void *fill; /* one element of the result's type, to stand for the missing ones */

    /* A ragged column needs `offsets`, and its rows then follow each other; or else `pad` and
     * `lengths`, and each row then takes `width` entries. Padding counts as missing in `mask`. */
    uint64_t *offsets; /* receives count + 1 of them, in entries, rising from 0 */
    size_t offsets_size;
    const void *pad;   /* one element of the result's type */
    uint64_t width;    /* default: the longest row gathered. A longer row is SHMDS_E_RANGE. */
    uint64_t *lengths; /* receives each row's number of entries */
    size_t lengths_size;

    unsigned threads; /* the most to use, the caller's included; default 1 */
    shmds_progress_t progress;
} shmds_gather_options_t;

shmds_status_t shmds_gather(shmds_dataset_t *dataset, const char *column, const uint64_t *rows,
                            size_t count, void *out, size_t out_size,
                            const shmds_gather_options_t *options);

/* The rows of a selection, whose numbers are computed a block at a time. */
shmds_status_t shmds_gather_rows(shmds_dataset_t *dataset, const char *column,
                                 const shmds_rows_t *rows, void *out, size_t out_size,
                                 const shmds_gather_options_t *options);

/* What a read gives. */
typedef struct {
    shmds_type_t type;
    size_t element_size;
    size_t size;      /* of the values */
    size_t elements;  /* which is also the size of the mask */
    uint64_t entries; /* of a ragged column, padding included; otherwise rows or windows */
    uint64_t width;   /* entries in each padded row; otherwise 0 */
} shmds_extent_t;

/* The room that the same gather needs. The buffers in `options` are ignored. */
shmds_status_t shmds_gather_size(shmds_dataset_t *dataset, const char *column, const uint64_t *rows,
                                 size_t count, const shmds_gather_options_t *options,
                                 shmds_extent_t *out);
shmds_status_t shmds_gather_rows_size(shmds_dataset_t *dataset, const char *column,
                                      const shmds_rows_t *rows,
                                      const shmds_gather_options_t *options, shmds_extent_t *out);

typedef struct shmds_pending shmds_pending_t; /* a gather under way */

/* Starts shmds_gather() on a thread of its own. It holds the dataset and copies its arguments, so
 * only the buffers must stay, untouched, until the wait. The progress callback is called by the
 * wait, and a failure may be reported by either call. */
shmds_status_t shmds_gather_start(shmds_dataset_t *dataset, const char *column,
                                  const uint64_t *rows, size_t count, void *out, size_t out_size,
                                  const shmds_gather_options_t *options, shmds_pending_t **pending);

/* Whether nothing is left to wait for but the result. */
bool shmds_gather_done(const shmds_pending_t *pending);

/* Call one of these, once, on any thread. Both free `pending`, and nothing is written to the
 * buffers afterwards. In a forked child the wait does the gather itself. */
shmds_status_t shmds_gather_wait(shmds_pending_t *pending);
void shmds_gather_cancel(shmds_pending_t *pending);

/* ---- Windows -------------------------------------------------------------------------------- */

/* Cuts `count` boxes of one shape from a column that is not ragged, seen as an array whose first
 * axis is the rows. `shape` has `ndim` extents, and `starts` has `ndim` lowest indices for each
 * window; further axes are taken whole. A window out of bounds is SHMDS_E_RANGE. Everything else
 * is as for a gather. */
shmds_status_t shmds_windows(shmds_dataset_t *dataset, const char *column, const uint64_t *starts,
                             size_t count, const uint64_t *shape, size_t ndim, void *out,
                             size_t out_size, const shmds_gather_options_t *options);
shmds_status_t shmds_windows_size(shmds_dataset_t *dataset, const char *column, size_t count,
                                  const uint64_t *shape, size_t ndim,
                                  const shmds_gather_options_t *options, shmds_extent_t *out);

/* ---- Batches -------------------------------------------------------------------------------- */

typedef struct shmds_batches shmds_batches_t; /* an iterator over a selection */

/* A column to read, and how: the fields are those of shmds_gather_options_t. */
typedef struct {
    size_t struct_size;
    const char *name;
    shmds_type_t type;
    bool has_scale;
    double scale;
    double offset;
    const void *fill;
    const void *pad;
    uint64_t width;
} shmds_batch_column_t;

typedef struct {
    size_t struct_size;
    uint64_t start;            /* the position in the selection at which to begin, or resume */
    bool drop_last;            /* leave out a last batch that is short */
    unsigned prefetch;         /* batches to read ahead; default: as many as `threads` */
    unsigned threads;          /* that read ahead; default: 1 with `prefetch`, otherwise none */
    shmds_progress_t progress; /* called by shmds_batches_next() */
} shmds_batches_options_t;

/* One column of a batch. Its buffers are writable and aligned to 64 bytes. The library may add
 * fields at the end of this struct and the next. */
typedef struct {
    const char *name;
    void *data;
    uint8_t *mask;     /* NULL unless the column is masked and has no `fill` */
    uint64_t *offsets; /* NULL unless the column is ragged and has no `pad` */
    uint64_t *lengths; /* NULL unless it is ragged and has one */
    shmds_extent_t extent;
} shmds_batch_data_t;

typedef struct {
    uint64_t position; /* of its first row, in the selection. Resume at position + count. */
    size_t count;
    const uint64_t *rows;
    size_t column_count;
    const shmds_batch_data_t *const *columns; /* in the order asked for */
} shmds_batch_t;

/* Iterates over `rows`, `batch_size` at a time. No columns means all of them, as stored. The
 * iterator holds the dataset and the selection, and copies its other arguments. In a forked child
 * it carries on from where it stood, with threads of the child's own. */
shmds_status_t shmds_batches(shmds_dataset_t *dataset, shmds_rows_t *rows, size_t batch_size,
                             const shmds_batch_column_t *columns, size_t count,
                             const shmds_batches_options_t *options, shmds_batches_t **out);

/* Gives the next batch, or NULL after the last. It is valid until the next call on the iterator,
 * which may reuse its buffers. After a failure the next call tries the same batch again. */
shmds_status_t shmds_batches_next(shmds_batches_t *batches, const shmds_batch_t **out);

/* As shmds_batches_next(), but the batch is the caller's to release. It stays valid until then,
 * even without the iterator, and only then are its buffers reused. Threads that share an iterator
 * use this call. A batch does not hold the dataset. */
shmds_status_t shmds_batches_take(shmds_batches_t *batches, const shmds_batch_t **out);
void shmds_batch_release(const shmds_batch_t *batch);

void shmds_batches_release(shmds_batches_t *batches);
