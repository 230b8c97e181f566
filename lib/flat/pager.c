/* One listener takes the page faults of all flat views, and a few fillers gather their chunks. They
 * run for as long as the process has a flat view.
 *
 * A thread may fault while it holds any lock of the program's. So these threads never run the
 * program's code, not even its log callback, and never wait for a fork that is held up. Nothing
 * in the library reads a caller's memory with the fork lock or the pager's lock held. */
#include "flat/pager.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/fork.h"
#include "base/system.h"
#include "base/thread.h"
#include "flat/region.h"

#include <poll.h>
#include <semaphore.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MOST_FILLERS = 5,
    RECHECK_MS = 1000
};

static struct {
    /* For adding and removing views. It is held only while forks are blocked. */
    pthread_mutex_t setup_lock;
    int faults, stop; /* descriptors */
    pthread_t threads[1 + MOST_FILLERS];
    unsigned thread_count, filler_count;

    pthread_mutex_t lock;
    pthread_cond_t has_work, fill_ended;
    smd_paged_t *views; /* changed with both locks held */
    uint64_t tickets;
    unsigned reading_ahead, forks;
    bool is_stopping;
} pager = {.setup_lock = PTHREAD_MUTEX_INITIALIZER,
           .faults = -1,
           .stop = -1,
           .lock = PTHREAD_MUTEX_INITIALIZER,
           .has_work = PTHREAD_COND_INITIALIZER,
           .fill_ended = PTHREAD_COND_INITIALIZER};

/* ---- The fillers ---------------------------------------------------------------------------- */

typedef struct {
    smd_paged_t *view;
    uint32_t chunk;
    bool is_ahead;
} job_t;

static unsigned free_buffers(const smd_paged_t *view)
{
    return view->is_closing ? 0
                            : view->buffer_count - (unsigned)__builtin_popcount(view->busy_buffers);
}

/* Reading ahead leaves one filler, and one buffer of each view, for threads that wait. */
static job_t find_job(void)
{
    uint64_t ticket = UINT64_MAX;
    job_t job = {0};
    uint32_t chunk;

    for (smd_paged_t *view = pager.views; view != NULL; view = view->next)
        if (free_buffers(view) > 0 &&
            (chunk = smd_chunks_awaited(&view->chunks, &ticket)) != SMD_NO_CHUNK)
            job = (job_t){view, chunk, false};
    if (job.view != NULL || pager.reading_ahead + 1 >= pager.filler_count)
        return job;
    for (smd_paged_t *view = pager.views; view != NULL; view = view->next)
        if (free_buffers(view) > 1 &&
            (chunk = smd_chunks_ahead(&view->chunks, &ticket)) != SMD_NO_CHUNK)
            job = (job_t){view, chunk, true};
    return job;
}

/* This and the next are called with the lock held, and let go of it while they work. */
static void make_room(smd_paged_t *view)
{
    smd_chunks_t *chunks = &view->chunks;
    uint32_t chunk;

    if (!view->is_copy && chunks->refills / chunks->count >= view->passes) {
        view->is_copy = true;
        pthread_mutex_unlock(&pager.lock);
        smd_paged_announce_copy(view);
        pthread_mutex_lock(&pager.lock);
    }
    while (!view->is_copy && (chunk = smd_chunks_begin_drop(chunks)) != SMD_NO_CHUNK) {
        pthread_mutex_unlock(&pager.lock);
        smd_paged_drop(view, chunk);
        pthread_mutex_lock(&pager.lock);
        chunks->table[chunk].state = SMD_CHUNK_ABSENT;
        if (smd_chunks_waiter(chunks, chunk) != 0)
            pthread_cond_signal(&pager.has_work);
    }
}

static void do_job(job_t job)
{
    smd_paged_t *view = job.view;
    unsigned buffer = (unsigned)__builtin_ctz(~view->busy_buffers);
    smd_chunk_state_t state = SMD_CHUNK_PRESENT;

    view->busy_buffers |= 1U << buffer;
    pager.reading_ahead += job.is_ahead;
    smd_chunks_begin_fill(&view->chunks, job.chunk);
    if (find_job().view != NULL)
        pthread_cond_signal(&pager.has_work);
    make_room(view);
    pthread_mutex_unlock(&pager.lock);
    shmds_status_t status = smd_paged_fill(view, pager.faults, job.chunk, buffer);
    pthread_mutex_lock(&pager.lock);
    if (status != SHMDS_OK) {
        pid_t waiter = view->is_closing ? 0 : smd_chunks_waiter(&view->chunks, job.chunk);

        state = waiter != 0 ? SMD_CHUNK_LOST : SMD_CHUNK_ABSENT;
        pthread_mutex_unlock(&pager.lock);
        if (waiter != 0)
            smd_paged_lose(view, pager.faults, job.chunk, waiter);
        pthread_mutex_lock(&pager.lock);
    }
    /* The fill woke those who waited. But the program may have dropped a page and faulted again. */
    if (state == SMD_CHUNK_PRESENT && smd_chunks_waiter(&view->chunks, job.chunk) != 0)
        smd_paged_wake(view, pager.faults, job.chunk);
    smd_chunks_end_fill(&view->chunks, job.chunk, state);
    pager.reading_ahead -= job.is_ahead;
    view->busy_buffers &= ~(1U << buffer);
    pthread_cond_broadcast(&pager.fill_ended);
}

static void *run_filler(void *started)
{
    sem_post(started);
    pthread_mutex_lock(&pager.lock);
    while (!pager.is_stopping) {
        job_t job = find_job();

        if (job.view != NULL)
            do_job(job);
        else
            pthread_cond_wait(&pager.has_work, &pager.lock);
    }
    pthread_mutex_unlock(&pager.lock);
    return NULL;
}

/* ---- The listener --------------------------------------------------------------------------- */

/* False if no filler will wake the thread. */
static bool note_fault(smd_fault_t fault)
{
    smd_paged_t *view = pager.views;

    while (view != NULL && fault.address - (uintptr_t)view->data >= view->data_size)
        view = view->next;
    if (view == NULL)
        return false;
    uint32_t chunk = (uint32_t)((fault.address - (uintptr_t)view->data) / view->chunk_size);
    uint8_t *state = &view->chunks.table[chunk].state;

    /* Mostly the report has crossed the fill. But the program may have dropped the page itself. */
    if (*state == SMD_CHUNK_PRESENT && !smd_region_has(fault.address))
        *state = SMD_CHUNK_ABSENT;
    return *state != SMD_CHUNK_LOST &&
           smd_chunks_fault(&view->chunks, fault.thread, chunk, pager.tickets++) &&
           *state != SMD_CHUNK_PRESENT;
}

/* Once a userfaultfd is closed, absent pages read as zeros, and some programs close all descriptors
 * after a fork. So this thread keeps the two in a table of its own, where Linux 5.9 allows it. */
static void keep_descriptors(void)
{
#ifdef SYS_close_range
    const unsigned unshare = 2; /* CLOSE_RANGE_UNSHARE */
    unsigned low = (unsigned)smd_min((unsigned)pager.faults, (unsigned)pager.stop);
    unsigned high = (unsigned)smd_max((unsigned)pager.faults, (unsigned)pager.stop);

    if (syscall(SYS_close_range, high + 1, ~0U, unshare) != 0)
        return;
    syscall(SYS_close_range, low + 1, high - 1, 0);
    if (low > 0)
        syscall(SYS_close_range, 0, low - 1, 0);
#endif
}

static void *run_listener(void *started)
{
    struct pollfd events[] = {{pager.faults, POLLIN, 0}, {pager.stop, POLLIN, 0}};
    smd_fault_t fault;
    bool has_work = false;

    keep_descriptors();
    sem_post(started);
    /* It looks again after a signal, since glibc before 2.41 can lose one (its bug 25847). */
    while (poll(events, SMD_COUNT(events), has_work ? RECHECK_MS : -1) < 0 ||
           events[1].revents == 0) {
        bool has_fault = smd_faults_next(events[0].fd, &fault);

        pthread_mutex_lock(&pager.lock);
        bool is_noted = !has_fault || note_fault(fault);
        has_work = find_job().view != NULL;
        pthread_mutex_unlock(&pager.lock);
        if (has_work)
            pthread_cond_signal(&pager.has_work);
        if (!is_noted)
            smd_faults_wake(events[0].fd, fault.address, (size_t)getpagesize());
    }
    return NULL;
}

/* ---- Starting and stopping ------------------------------------------------------------------ */

static void close_descriptors(void)
{
    if (pager.faults >= 0)
        smd_close(pager.faults);
    if (pager.stop >= 0)
        smd_close(pager.stop);
    pager.faults = pager.stop = -1;
}

static void stop_threads(void)
{
    pthread_mutex_lock(&pager.lock);
    pager.is_stopping = true;
    pthread_cond_broadcast(&pager.has_work);
    pthread_mutex_unlock(&pager.lock);
    if (pager.thread_count > 0 && eventfd_write(pager.stop, 1) != 0)
        pthread_cancel(pager.threads[0]); /* the program closed our descriptor */
    while (pager.thread_count > 0)
        pthread_join(pager.threads[--pager.thread_count], NULL);
    pager.is_stopping = false;
    close_descriptors();
}

/* Waits until it runs, so that neither a fork nor a close() can catch it half started. */
static shmds_status_t start_thread(void *(*run)(void *started))
{
    sem_t started;

    sem_init(&started, 0, 0);
    shmds_status_t status = smd_thread_start(&pager.threads[pager.thread_count], run, &started);
    while (status == SHMDS_OK && sem_wait(&started) != 0)
        continue;
    sem_destroy(&started);
    pager.thread_count += status == SHMDS_OK;
    return status;
}

static unsigned filler_count(void)
{
    return (unsigned)smd_min(smd_cpu_count() + 1, MOST_FILLERS);
}

/* Stop them even if this fails. */
static shmds_status_t start_threads(void)
{
    SMD_TRY(smd_faults_open(&pager.faults, NULL));
    if ((pager.stop = eventfd(0, EFD_CLOEXEC)) < 0)
        return smd_fail_errno("cannot make a flat view");
    pager.filler_count = filler_count();
    SMD_TRY(start_thread(run_listener));
    while (pager.thread_count <= pager.filler_count)
        SMD_TRY(start_thread(run_filler));
    return SHMDS_OK;
}

/* ---- Views ---------------------------------------------------------------------------------- */

static shmds_status_t add(smd_paged_t *view)
{
    if (pager.thread_count == 0)
        SMD_TRY(start_threads());
    SMD_TRY(smd_paged_map(view, pager.faults));
    pthread_mutex_lock(&pager.lock);
    smd_paged_let_inherit(view, pager.forks > 0);
    view->next = pager.views;
    pager.views = view;
    pthread_mutex_unlock(&pager.lock);
    return SHMDS_OK;
}

static void begin_setup(void)
{
    smd_fork_block();
    pthread_mutex_lock(&pager.setup_lock);
}

static void end_setup(void)
{
    if (pager.views == NULL)
        stop_threads();
    pthread_mutex_unlock(&pager.setup_lock);
    smd_fork_unblock();
}

shmds_status_t smd_pager_add(const smd_content_t *content, uint64_t budget, uint64_t passes,
                             smd_paged_t **out)
{
    smd_paged_t *view;

    SMD_TRY(smd_paged_new(content, budget, passes, filler_count(), &view));
    begin_setup();
    shmds_status_t status = add(view);
    if (status != SHMDS_OK)
        smd_paged_free(view);
    end_setup();
    SMD_TRY(status);
    smd_paged_warn_if_over(view, budget);
    *out = view;
    return SHMDS_OK;
}

void smd_pager_remove(smd_paged_t *view)
{
    smd_paged_t **link = &pager.views;

    pthread_mutex_lock(&pager.lock);
    view->is_closing = true;
    while (view->busy_buffers != 0)
        pthread_cond_wait(&pager.fill_ended, &pager.lock);
    pthread_mutex_unlock(&pager.lock);

    begin_setup();
    pthread_mutex_lock(&pager.lock);
    while (*link != view)
        link = &(*link)->next;
    *link = view->next;
    pthread_mutex_unlock(&pager.lock);
    smd_paged_free(view);
    end_setup();
}

/* ---- Forks ---------------------------------------------------------------------------------- */

/* The lock is not held across the fork, which may wait for a thread that waits for a page. */
static void count_forks(int change)
{
    pthread_mutex_lock(&pager.lock);
    pager.forks += (unsigned)change;
    for (const smd_paged_t *view = pager.views; view != NULL; view = view->next)
        smd_paged_let_inherit(view, pager.forks > 0);
    pthread_mutex_unlock(&pager.lock);
}

static void before_fork(void)
{
    count_forks(1);
}

static void after_fork_in_parent(void)
{
    count_forks(-1);
}

/* The child has the addresses, but neither the threads nor the registration. Its views start again
 * with no pages. */
static void after_fork_in_child(void)
{
    pager.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    pager.has_work = pager.fill_ended = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    pager.thread_count = pager.reading_ahead = pager.forks = 0;
    close_descriptors();
    if (pager.views == NULL)
        return;
    for (smd_paged_t *view = pager.views; view != NULL; view = view->next)
        smd_paged_forget_parent(view);
    shmds_status_t started = start_threads();
    if (started != SHMDS_OK)
        stop_threads();
    for (smd_paged_t *view = pager.views; view != NULL; view = view->next) {
        pthread_mutex_lock(&pager.lock);
        shmds_status_t status = started == SHMDS_OK ? smd_paged_map(view, pager.faults) : started;
        pthread_mutex_unlock(&pager.lock);
        smd_paged_let_inherit(view, false);
        if (status == SHMDS_OK)
            continue;
        smd_region_lose(view->data, view->data_size);
        smd_warn("SIGBUS: a flat view of column \"%s\" cannot be read in this forked child: %s",
                 view->content->column.name, shmds_last_error());
    }
}

/* After those of base/fork.c, so that in the child the fork lock is free by then. */
__attribute__((constructor(102))) static void watch_forks(void)
{
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
