/* One flat view whose pages come and go: its mapping, and what can be done to a chunk of it. */
#ifndef SMD_FLAT_PAGED_H
#define SMD_FLAT_PAGED_H

#include "flat/chunks.h"
#include "flat/content.h"
#include "flat/marker.h"

typedef struct smd_paged smd_paged_t;

/* Its mapping holds the marker, the data, the table of chunks and the buffers, in that order. */
struct smd_paged {
    smd_paged_t *next;
    const smd_content_t *content;
    uint64_t passes;
    smd_marker_t marker;
    uint8_t *data;
    size_t data_size, chunk_size, table_size;
    size_t margin, buffer_size; /* a buffer has a margin on either side of a chunk */
    unsigned buffer_count;

    /* Under the pager's lock. */
    smd_chunks_t chunks;
    unsigned busy_buffers; /* a bit for each */
    bool is_copy;
    atomic_bool is_closing;
};

/* Divides the budget between chunks and at most `buffers` buffers. It maps nothing yet. */
shmds_status_t smd_paged_new(const smd_content_t *content, uint64_t budget, uint64_t passes,
                             unsigned buffers, smd_paged_t **out);
void smd_paged_free(smd_paged_t *view);

/* Maps it with no pages, at the address that it has if it has one. `faults` is a userfaultfd. */
shmds_status_t smd_paged_map(smd_paged_t *view, int faults);

/* A child that is not made by fork() runs no handler, and would read zeros. So children inherit the
 * mapping only while a fork() is under way. */
void smd_paged_let_inherit(const smd_paged_t *view, bool inherit);

/* In a forked child, before it is mapped again. */
void smd_paged_forget_parent(smd_paged_t *view);

shmds_status_t smd_paged_fill(smd_paged_t *view, int faults, uint32_t chunk, unsigned buffer);
void smd_paged_drop(const smd_paged_t *view, uint32_t chunk);

/* Lets the threads that wait for the chunk try again. False if the descriptor has been closed. */
bool smd_paged_wake(const smd_paged_t *view, int faults, uint32_t chunk);

/* Logs this thread's last error, and ends every access to the chunk with SIGBUS. */
void smd_paged_lose(const smd_paged_t *view, int faults, uint32_t chunk, pid_t waiter);

/* Tells the log and the inspector that it keeps its pages from now on. */
void smd_paged_announce_copy(const smd_paged_t *view);

/* Warns if its rows are too large for the budget that was asked for. */
void smd_paged_warn_if_over(const smd_paged_t *view, uint64_t budget);

#endif
