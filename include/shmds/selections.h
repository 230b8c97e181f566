/* ---- Selections ----------------------------------------------------------------------------- */

/* A selection is a sequence of row numbers, computed on demand. It never changes, and keeps the
 * selection that it was made from alive, but no dataset. A *position* counts along a selection; a
 * *row* is a row number of the dataset. What a seed selects is the same in every release and on
 * every machine: docs/sampling.md gives each algorithm and the memory that it takes. */

/* As shmds_rows_all(), for a dataset of `count` rows that need not exist. No selection is longer
 * than INT64_MAX. */
shmds_status_t shmds_rows_sequence(uint64_t count, shmds_rows_t **out);

shmds_rows_t *shmds_rows_retain(shmds_rows_t *rows);
void shmds_rows_release(shmds_rows_t *rows);

/* How many positions the selection has, and how many rows its dataset has. */
uint64_t shmds_rows_count(const shmds_rows_t *rows);
uint64_t shmds_rows_dataset_count(const shmds_rows_t *rows);

/* The rows at `count` positions from `first`. SHMDS_E_RANGE if they pass the end. */
shmds_status_t shmds_rows_at(const shmds_rows_t *rows, uint64_t first, size_t count, uint64_t *out);

/* For the calls that go through a whole selection. */
typedef struct {
    size_t struct_size;
    shmds_progress_t progress;
} shmds_rows_options_t;

/* A value for each row of the dataset: either one of its columns, or an array of the caller's.
 * The rows that the selection names are read during the call, from other hosts too, and not
 * collectively; nothing here is kept. A wrong type or number of rows is SHMDS_E_INVALID. */
typedef struct {
    size_t struct_size;
    shmds_dataset_t *dataset;
    const char *column;

    const void *data; /* `count` elements of `dtype` */
    const char *dtype;
    uint64_t count;
    const uint8_t *mask; /* optional; non-zero means missing */
} shmds_values_t;

/* How often the selection names each row of `range`, or of the dataset if that is NULL: a sample
 * weight. `type` is bool, an integer or a real floating-point type, and a count that it cannot
 * hold exactly is SHMDS_E_RANGE. `out` is also the working space, so a failure may spoil it. */
shmds_status_t shmds_rows_counts(const shmds_rows_t *rows, const shmds_range_t *range,
                                 shmds_type_t type, void *out, size_t out_size,
                                 const shmds_rows_options_t *options);

/* By position. A position that `from` lacks is SHMDS_E_RANGE. */

/* `count` positions: first, first + step, and so on. `step` may be negative, but not 0. */
shmds_status_t shmds_rows_slice(shmds_rows_t *from, uint64_t first, uint64_t count, int64_t step,
                                shmds_rows_t **out);

/* The listed positions, in that order; of shmds_rows_all(), the listed rows. Copies the list. */
shmds_status_t shmds_rows_take(shmds_rows_t *from, const uint64_t *positions, size_t count,
                               shmds_rows_t **out);

typedef enum {
    SHMDS_SPLIT_EXACT = 0, /* each position once; the first ranks get one more */
    SHMDS_SPLIT_PAD,       /* equal blocks, rounded up by wrapping round to the start */
    SHMDS_SPLIT_DROP       /* equal blocks, rounded down by leaving out the end */
} shmds_uneven_t;

/* The contiguous block of rank `rank`, counted from zero, among `of` ranks. */
shmds_status_t shmds_rows_split(shmds_rows_t *from, uint64_t rank, uint64_t of,
                                shmds_uneven_t uneven, shmds_rows_t **out);

/* Filters. They keep the order and the repeats of `from`. */

/* The rows whose value in `keep`, a bool or an integer, is neither zero nor missing. */
shmds_status_t shmds_rows_where(shmds_rows_t *from, const shmds_values_t *keep,
                                const shmds_rows_options_t *options, shmds_rows_t **out);

/* The rows with no masked element, NaN or NaT in these columns; with none given, in any column. */
shmds_status_t shmds_rows_complete(shmds_rows_t *from, shmds_dataset_t *dataset,
                                   const char *const *columns, size_t count,
                                   const shmds_rows_options_t *options, shmds_rows_t **out);

/* The rows in a range, or in a list. A row that the dataset lacks is SHMDS_E_RANGE. */
shmds_status_t shmds_rows_within(shmds_rows_t *from, shmds_range_t range,
                                 const shmds_rows_options_t *options, shmds_rows_t **out);
shmds_status_t shmds_rows_among(shmds_rows_t *from, const uint64_t *rows, size_t count,
                                const shmds_rows_options_t *options, shmds_rows_t **out);

/* The rows on this host. */
shmds_status_t shmds_rows_local(shmds_rows_t *from, const shmds_dataset_t *dataset,
                                const shmds_rows_options_t *options, shmds_rows_t **out);

/* The rows that start a window of `length` consecutive rows without a gap: `from` names all of
 * them, none lacks a time, and each time is `step` after the one before. Times are integers,
 * datetimes or timedeltas, with a whole `step` in their unit; or floats, which may be 1% of a
 * step off. */
shmds_status_t shmds_rows_window_starts(shmds_rows_t *from, const shmds_values_t *time,
                                        uint64_t length, double step,
                                        const shmds_rows_options_t *options, shmds_rows_t **out);

/* Random selections. Strata and groups may be of any type: rows with equal values belong
 * together. A masked value, NaN or NaT in a row that `from` names is SHMDS_E_INVALID. */

typedef struct {
    size_t struct_size;
    uint64_t size;                  /* draws; by default as many as `from` has positions */
    bool has_size;                  /* needed only to make a `size` of 0 mean none */
    const shmds_values_t *stratify; /* each stratum keeps its share of the draws */
    const shmds_values_t *weights;  /* relative chances: finite, not negative, not all zero */
    uint64_t block;                 /* draw runs of this many positions; not with the two above */
    shmds_progress_t progress;
} shmds_bootstrap_options_t;

/* A bag: draws with replacement. Each `member` of an ensemble gets an independent one. */
shmds_status_t shmds_rows_bootstrap(shmds_rows_t *from, uint64_t seed, uint64_t member,
                                    const shmds_bootstrap_options_t *options, shmds_rows_t **out);

/* What the shmds_rows_bootstrap() call that made `bag` would give for another seed and member.
 * It reads nothing, and shares the bag's index of strata and weights. */
shmds_status_t shmds_rows_redraw(shmds_rows_t *bag, uint64_t seed, uint64_t member,
                                 shmds_rows_t **out);

/* `size` different positions, in random order. SHMDS_E_INVALID if `from` has fewer. */
shmds_status_t shmds_rows_subsample(shmds_rows_t *from, uint64_t size, uint64_t seed,
                                    uint64_t member, shmds_rows_t **out);

/* The rows that the last bootstrap or subsample in the making of `bag` could have drawn but did
 * not, ascending and once each. SHMDS_E_INVALID if there was no such step. */
shmds_status_t shmds_rows_out_of_bag(shmds_rows_t *bag, const shmds_rows_options_t *options,
                                     shmds_rows_t **out);

/* Every position once, in an order of its own for each `epoch`. */
shmds_status_t shmds_rows_shuffle(shmds_rows_t *from, uint64_t seed, uint64_t epoch,
                                  shmds_rows_t **out);

typedef struct {
    size_t struct_size;
    bool shuffle; /* deal the rows out at random; implied by a `seed` other than 0 */
    uint64_t seed;
    const shmds_values_t *stratify; /* each fold gets its share of each stratum */
    const shmds_values_t *groups;   /* each group stays in one fold */
    shmds_progress_t progress;
} shmds_fold_options_t;

/* Fold `fold`, counted from zero, of `of` as `test`, and the others as `train`; either may be
 * NULL. Both keep the order of `from`, and the repeats of a row stay together. Fewer than two
 * folds, or more than there are different rows or groups, is SHMDS_E_INVALID. */
shmds_status_t shmds_rows_fold(shmds_rows_t *from, uint64_t fold, uint64_t of,
                               const shmds_fold_options_t *options, shmds_rows_t **train,
                               shmds_rows_t **test);

/* Recipes. A selection is saved as its steps, with whatever they took from columns and lists, so
 * any later release on any machine restores it without the dataset. A damaged recipe is
 * SHMDS_E_FORMAT, and one from a newer format SHMDS_E_UNSUPPORTED. */
size_t shmds_rows_recipe_size(const shmds_rows_t *rows);
shmds_status_t shmds_rows_save(const shmds_rows_t *rows, void *out, size_t out_size);
shmds_status_t shmds_rows_restore(const void *recipe, size_t size, shmds_rows_t **out);
