#include "flat/paged.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/outcome.h"
#include "base/text.h"
#include "base/thread.h"
#include "flat/region.h"
#include "segment/segment.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    SMALLEST_CHUNK = 16 << 10,
    LARGEST_CHUNK = 512 << 10, /* it is still in the cache when it is copied into the view */
    FEWEST_CHUNKS = 4,
    LOG_SECONDS = 2
};

static size_t page_size(void)
{
    return (size_t)getpagesize();
}

static size_t whole_pages(uint64_t size)
{
    return (size + page_size() - 1) / page_size() * page_size();
}

static uint8_t *chunk_address(const smd_paged_t *view, uint32_t chunk)
{
    return view->data + chunk * view->chunk_size;
}

static size_t chunk_length(const smd_paged_t *view, uint32_t chunk)
{
    return smd_min(view->chunk_size, view->data_size - chunk * view->chunk_size);
}

/* Returns what the chunks, their table and the buffers take together. */
static uint64_t divide_budget(smd_paged_t *view, uint64_t budget, unsigned buffers)
{
    const shmds_column_t *column = &view->content->column;
    /* Each thread that reads needs a few chunks. */
    uint64_t pieces = smd_min(smd_max(4 * (uint64_t)smd_cpu_count(), 64), 256);
    uint64_t size = smd_min(smd_max(budget / pieces, SMALLEST_CHUNK), LARGEST_CHUNK);

    if (!smd_column_is_all_local(&view->content->read.column))
        size *= size > SMALLEST_CHUNK ? 2 : 1; /* each chunk costs a round trip */
    view->data_size = whole_pages(column->bytes);
    view->chunk_size = whole_pages(smd_max(smd_max(size, column->row_size), column->bytes >> 30));
    view->chunks.count = (uint32_t)((view->data_size - 1) / view->chunk_size + 1);
    view->table_size = whole_pages(view->chunks.count * sizeof(smd_chunk_t));
    view->margin = whole_pages(column->row_size);
    view->buffer_size = view->chunk_size + 2 * view->margin;
    view->buffer_count = (unsigned)smd_min(smd_max(budget / 8 / view->buffer_size, 1), buffers);

    uint64_t overhead = view->table_size + view->buffer_count * view->buffer_size;
    uint64_t most = smd_max((budget - smd_min(budget, overhead)) / view->chunk_size, FEWEST_CHUNKS);
    view->chunks.most = (uint32_t)smd_min(most, view->chunks.count);
    view->marker.span = view->data_size + overhead;
    return overhead + view->chunks.most * view->chunk_size;
}

shmds_status_t smd_paged_new(const smd_content_t *content, uint64_t budget, uint64_t passes,
                             unsigned buffers, smd_paged_t **out)
{
    smd_paged_t *view = calloc(1, sizeof *view);

    if (view == NULL)
        return smd_fail_memory("a flat view");
    view->content = content;
    view->passes = passes;
    view->marker.budget = smd_max(budget, divide_budget(view, budget, buffers));
    view->marker.inode = content->dataset->segment->backing.file.st_ino;
    view->marker.column = content->read.column.index;
    view->marker.bytes = content->column.bytes;
    *out = view;
    return SHMDS_OK;
}

void smd_paged_free(smd_paged_t *view)
{
    if (view->data != NULL)
        munmap(view->data - page_size(), page_size() + view->marker.span);
    free(view->chunks.readers);
    free(view);
}

shmds_status_t smd_paged_map(smd_paged_t *view, int faults)
{
    uint8_t *start = smd_region_reserve(view->data != NULL ? view->data - page_size() : NULL,
                                        page_size() + view->marker.span);

    if (start == NULL)
        return smd_fail_errno("cannot map a flat view of %s (see ulimit -v)",
                              SMD_SIZE(view->marker.bytes));
    view->data = start + page_size();
    uint8_t *table = view->data + view->data_size;
    view->chunks.table = (smd_chunk_t *)table;
    if (!smd_marker_place(start, &view->marker) ||
        mprotect(table, view->marker.span - view->data_size, PROT_READ | PROT_WRITE) != 0)
        return smd_fail_errno("cannot map a flat view");
    return smd_region_register(faults, view->data, view->data_size);
}

void smd_paged_let_inherit(const smd_paged_t *view, bool inherit)
{
    madvise(view->data - page_size(), page_size() + view->marker.span,
            inherit ? MADV_DOFORK : MADV_DONTFORK);
}

/* The list of readers is abandoned, since it may have been growing. */
void smd_paged_forget_parent(smd_paged_t *view)
{
    view->chunks = (smd_chunks_t){.count = view->chunks.count, .most = view->chunks.most};
    view->busy_buffers = 0;
    view->is_copy = false;
}

shmds_status_t smd_paged_fill(smd_paged_t *view, int faults, uint32_t chunk, unsigned buffer)
{
    uint8_t *bytes =
        view->data + view->data_size + view->table_size + buffer * view->buffer_size + view->margin;
    uint64_t offset = chunk * view->chunk_size;
    size_t length = chunk_length(view, chunk), used = smd_min(length, view->marker.bytes - offset);

    SMD_TRY(
        smd_content_gather(view->content, offset, used, bytes, smd_until_set(&view->is_closing)));
    memset(bytes + used, 0, length - used);
    return smd_region_fill(faults, chunk_address(view, chunk), bytes, length);
}

void smd_paged_drop(const smd_paged_t *view, uint32_t chunk)
{
    smd_region_drop(chunk_address(view, chunk), chunk_length(view, chunk));
}

bool smd_paged_wake(const smd_paged_t *view, int faults, uint32_t chunk)
{
    return smd_faults_wake(faults, (uintptr_t)chunk_address(view, chunk),
                           chunk_length(view, chunk));
}

static void *send_warning(void *message)
{
    smd_warn("%s", (char *)message);
    free(message);
    return NULL;
}

/* The log callback may need a lock that a faulting thread holds, such as that of stderr. So it runs
 * on a thread of its own, which is waited for only briefly. The Python binding knows these messages
 * by their first words. */
static void warn_aside(const smd_paged_t *view, const char *prefix, const char *what)
{
    struct timespec deadline;
    pthread_t thread;
    char *message;

    if (asprintf(&message, "%sa flat view of column \"%s\" of \"%s\" %s", prefix,
                 view->content->column.name, shmds_name(view->content->dataset), what) < 0)
        return;
    if (smd_thread_start(&thread, send_warning, message) != SHMDS_OK) {
        free(message);
        return;
    }
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += LOG_SECONDS;
    if (pthread_timedjoin_np(thread, NULL, &deadline) != 0)
        pthread_detach(thread);
}

void smd_paged_announce_copy(const smd_paged_t *view)
{
    char what[256];

    smd_marker_set_copy(view->data - page_size());
    snprintf(what, sizeof what,
             "has been refilled %" PRIu64 " times, so it now keeps its pages and becomes a copy of "
             "%s; read it row after row, or give it a larger `budget` or more `passes`",
             view->passes, SMD_SIZE(view->marker.bytes));
    warn_aside(view, "", what);
}

void smd_paged_lose(const smd_paged_t *view, int faults, uint32_t chunk, pid_t waiter)
{
    uint8_t *pages = chunk_address(view, chunk);
    char what[SMD_MESSAGE_SIZE + 32];

    snprintf(what, sizeof what, "cannot be read: %s", shmds_last_error());
    warn_aside(view, "SIGBUS: ", what);
    smd_region_lose(pages, chunk_length(view, chunk));
    if (!smd_paged_wake(view, faults, chunk))
        syscall(SYS_tgkill, getpid(), waiter, SIGBUS); /* the program closed our descriptor */
}

void smd_paged_warn_if_over(const smd_paged_t *view, uint64_t budget)
{
    const shmds_column_t *column = &view->content->column;

    if (view->marker.budget > budget && column->row_size > LARGEST_CHUNK)
        smd_warn("a row of column \"%s\" has %s, so its flat view takes %s, not the budget of %s",
                 column->name, SMD_SIZE(column->row_size), SMD_SIZE(view->marker.budget),
                 SMD_SIZE(budget));
}
