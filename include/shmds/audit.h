/* ---- Finding copies ------------------------------------------------------------------------- */

/* docs/copies.md says how the search and the watch work, and what they cannot see. */

typedef struct shmds_copies shmds_copies_t; /* what a search found, largest first */
typedef struct shmds_watch shmds_watch_t;   /* follows this process's private memory */

typedef enum {
    SHMDS_COPY_WHOLE = 0,  /* the column as it is stored */
    SHMDS_COPY_SUBSET,     /* some of its rows, in their order */
    SHMDS_COPY_REORDERED,  /* rows in another order, such as a gathered bootstrap sample */
    SHMDS_COPY_CONVERTED,  /* any of those, as another number type */
    SHMDS_COPY_TRANSPOSED, /* in Fortran order, converted or not */
    SHMDS_COPY_WRITTEN,    /* the written pages of a private view */
    SHMDS_COPY_DUPLICATE   /* an equal column in another dataset that the process holds */
} shmds_copy_kind_t;

/* "whole" for SHMDS_COPY_WHOLE, and so on. */
const char *shmds_copy_kind_name(shmds_copy_kind_t kind);

/* The list owns it, and the library may add fields at the end. */
typedef struct {
    const char *column;
    const char *dtype; /* of the copy */
    const char *where; /* for people: "heap", "anonymous memory", "dataset default/other", ... */
    shmds_copy_kind_t kind;
    uint64_t address; /* inside the copy, at or near its start; 0 for a duplicate */
    uint64_t bytes;   /* the memory that it takes: an estimate, unless it is whole */
} shmds_copy_t;

typedef struct {
    size_t struct_size;
    uint64_t min_bytes; /* smaller copies are left out; default 1 MiB */
    int64_t pid;        /* the process to search; default: this one */
    shmds_progress_t progress;
} shmds_search_options_t;

/* Searches a process's private memory for this host's rows of the dataset. It stops no thread and
 * brings in no page. In this process it first calls malloc_trim(), as starting a watch does.
 * Finding copies is a success. SHMDS_E_NOT_FOUND if there is no such process, and
 * SHMDS_E_UNSUPPORTED if the kernel does not let this one read it. */
shmds_status_t shmds_find_copies(shmds_dataset_t *dataset, const shmds_search_options_t *options,
                                 shmds_copies_t **out);
size_t shmds_copies_count(const shmds_copies_t *copies);
/* NULL past the last copy. */
const shmds_copy_t *shmds_copies_at(const shmds_copies_t *copies, size_t index);
void shmds_copies_release(shmds_copies_t *copies);

typedef struct {
    size_t struct_size;
    bool has_limit;       /* makes a limit of 0 mean 0; without a limit a watch only reports */
    uint64_t limit_bytes; /* of growth */
    uint64_t min_bytes;   /* as for a search; default 1 MiB, or an eighth of the limit if more */
    double interval;      /* seconds between samples; default 0.002 */
} shmds_watch_options_t;

typedef struct {
    size_t struct_size;
    uint64_t peak_private_bytes; /* the most that private memory stood above its starting size */
    uint64_t private_bytes;      /* how far above it stood at the last sample */
    uint64_t copied_bytes;       /* the most that copies were seen to take at one time */
} shmds_watch_report_t;

/* Starts a thread that samples the private memory of the whole process. Whenever the growth is
 * past the limit, or past `min_bytes` if there is none, it searches the new pages for `dataset`,
 * which it holds, and which may be NULL. A forked child can only release its parent's watch. */
shmds_status_t shmds_watch_start(shmds_dataset_t *dataset, const shmds_watch_options_t *options,
                                 shmds_watch_t **out);

/* Samples, and if need be searches, before it returns. An allocator hook that calls this before
 * it frees a large block makes sure that no peak is missed, however short. */
void shmds_watch_sample(shmds_watch_t *watch);

/* Takes a last sample and ends the watching. If the peak was past the limit, it fails with
 * SHMDS_E_COPY where copies account for that, and otherwise with SHMDS_E_GROWTH. A second call
 * gives the same answer. */
shmds_status_t shmds_watch_stop(shmds_watch_t *watch);

/* What has been seen so far, before or after the stop, with copies that have been freed since.
 * Set `report->struct_size` first. Either output may be NULL. */
shmds_status_t shmds_watch_report(shmds_watch_t *watch, shmds_watch_report_t *report,
                                  shmds_copies_t **copies);

/* Stops the watch if need be, and frees it. */
void shmds_watch_release(shmds_watch_t *watch);

/* ---- Memory reports ------------------------------------------------------------------------- */

typedef enum {
    SHMDS_SCOPE_PROCESS = 0, /* this process, and the datasets that it holds */
    SHMDS_SCOPE_HOST,        /* the user's datasets on this host, their holders, and this process */
    SHMDS_SCOPE_GROUP        /* the ranks of a group, and the datasets that they hold */
} shmds_scope_t;

typedef struct {
    size_t struct_size;
    uint64_t processes;
    uint64_t datasets;       /* one that lies on several hosts counts on each */
    uint64_t shared_bytes;   /* of those datasets, each counted once on a host */
    uint64_t private_bytes;  /* anonymous memory; pages that a fork still shares count once */
    uint64_t total_bytes;    /* both, and the processes' share of programs and other files */
    uint64_t unshared_bytes; /* the total if each holder had a copy of its own */
    uint64_t rss_bytes;      /* the sum that ps shows, with shared pages in every process */
    uint64_t pss_bytes;      /* the sum of proportional sizes, which lacks pages nobody has read */
} shmds_memory_report_t;

/* Set `report->struct_size` first. `group` is read only for SHMDS_SCOPE_GROUP, which is collective
 * and gives every rank the same figures. */
shmds_status_t shmds_memory_report(shmds_scope_t scope, shmds_group_t *group,
                                   shmds_memory_report_t *report);
