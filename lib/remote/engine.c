#include "remote/engine.h"

#include "base/error.h"
#include "base/text.h"
#include "base/thread.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum {
    CHUNK_SIZE = 256 << 10, /* twice what a link of 200 Gb/s carries in a round trip of 5 µs */
    UCX_LOCKED_SIZE = 16 << 20,
    CLOSING_ROUNDS = 100,
    TIMER_MS = 100
};

/* A privileged process may pass the limit. The kernel knows, and locking on fault costs nothing.
 * Before Linux 5.18 it fails on memory that cannot be read. */
static bool may_lock(size_t size)
{
    void *probe = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (probe == MAP_FAILED)
        return true;
    bool allowed = mlock2(probe, size, MLOCK_ONFAULT) == 0;
    munmap(probe, size);
    return allowed;
}

/* Asked beforehand, because UCX reports it as an input/output error, or aborts. */
static shmds_status_t check_locked_memory(const smd_contact_t *self, uint64_t window_size)
{
    uint64_t needed = window_size + UCX_LOCKED_SIZE;
    struct rlimit limit;

    if (self->transport != SMD_RDMA || getrlimit(RLIMIT_MEMLOCK, &limit) != 0 ||
        limit.rlim_cur >= needed || may_lock(limit.rlim_cur + 1))
        return SHMDS_OK;
    return smd_fail(SHMDS_E_NO_MEMORY,
                    "RDMA needs %s of locked memory on %s, but ulimit -l is %s; raise it to "
                    "unlimited (memlock in limits.conf, or docker run --ulimit memlock=-1)",
                    SMD_SIZE(needed), self->host, SMD_SIZE(limit.rlim_cur));
}

static shmds_status_t fail_ucx(const char *action, const char *reason)
{
    return smd_fail(SHMDS_E_SYSTEM,
                    "UCX cannot %s: %s; check that SHMDS_DEVICE is active (ibv_devinfo) and that "
                    "ulimit -l covers the rows once for each device, or set SHMDS_TRANSPORT=tcp",
                    action, reason);
}

shmds_status_t smd_engine_open(const smd_contact_t *self, smd_engine_t **out)
{
    const smd_ucx_table_t *call;

    SMD_TRY(check_locked_memory(self, 0));
    SMD_TRY(smd_ucx_load(&call));
    smd_engine_t *engine = malloc(sizeof *engine);
    if (engine == NULL)
        return smd_fail_memory("a UCX worker");
    *engine = (smd_engine_t){.lock = PTHREAD_MUTEX_INITIALIZER, .call = call};
    const char *reason = call->open(self, &engine->ucx);
    if (reason != NULL) {
        free(engine);
        return fail_ucx("start", reason);
    }
    *out = engine;
    return SHMDS_OK;
}

void smd_engine_disconnect(smd_engine_t *engine, smd_endpoint_t *link)
{
    const smd_chunk_t *chunk = engine->chunks;

    while (chunk != NULL && chunk->buffer.pending == 0)
        chunk = chunk->next;
    engine->call->disconnect(link, chunk == NULL);
}

/* Cancelled gets and closing links complete through the device, without the peer. */
static void drain(smd_engine_t *engine)
{
    while (engine->call->progress(engine->ucx))
        continue;
    for (const smd_chunk_t *chunk = engine->chunks; chunk != NULL; chunk = chunk->next)
        for (int round = 0; chunk->buffer.pending > 0 && round < CLOSING_ROUNDS; round++)
            if (!engine->call->progress(engine->ucx))
                poll(NULL, 0, 1);
}

void smd_engine_close(smd_engine_t *engine)
{
    if (engine == NULL)
        return;
    drain(engine);
    for (smd_chunk_t *chunk = engine->chunks; chunk != NULL; chunk = chunk->next)
        engine->call->unpin(engine->ucx, &chunk->buffer);
    engine->call->close(engine->ucx);
    for (smd_chunk_t *chunk = engine->chunks, *next; chunk != NULL; chunk = next) {
        next = chunk->next;
        munmap(chunk->buffer.bytes, chunk->buffer.size);
        free(chunk);
    }
    free(engine);
}

static void *answer(void *argument)
{
    smd_engine_t *engine = argument;

    for (;;) {
        pthread_mutex_lock(&engine->lock);
        int events = engine->call->progress(engine->ucx) ? -1 : engine->call->arm(engine->ucx);
        pthread_mutex_unlock(&engine->lock);
        if (events >= 0)
            poll(&(struct pollfd){.fd = events, .events = POLLIN}, 1, TIMER_MS);
    }
    return NULL;
}

shmds_status_t smd_engine_serve(smd_contact_t *self, void *window, smd_engine_t **out)
{
    pthread_t thread;

    SMD_TRY(check_locked_memory(self, self->window_size));
    SMD_TRY(smd_engine_open(self, out));
    const char *reason = (*out)->call->expose((*out)->ucx, window, self);
    if (reason != NULL)
        return fail_ucx("register this host's rows", reason);
    return smd_thread_start(&thread, answer, *out);
}

static shmds_status_t pin_new_memory(smd_engine_t *engine, smd_receive_buffer_t *buffer)
{
    buffer->size = CHUNK_SIZE;
    buffer->bytes =
        mmap(NULL, CHUNK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (buffer->bytes == MAP_FAILED)
        return smd_fail_memory("a buffer for remote rows");
    madvise(buffer->bytes, CHUNK_SIZE, MADV_DONTFORK);
    const char *reason = engine->call->pin(engine->ucx, buffer);
    if (reason == NULL)
        return SHMDS_OK;
    munmap(buffer->bytes, CHUNK_SIZE);
    return fail_ucx("register a buffer", reason);
}

static shmds_status_t add_chunk(smd_engine_t *engine)
{
    smd_chunk_t *chunk = calloc(1, sizeof *chunk);

    if (chunk == NULL)
        return smd_fail_memory("a buffer for remote rows");
    shmds_status_t status = pin_new_memory(engine, &chunk->buffer);
    if (status != SHMDS_OK) {
        free(chunk);
        return status;
    }
    chunk->next = engine->chunks;
    engine->chunks = chunk;
    return SHMDS_OK;
}

shmds_status_t smd_engine_take_chunk(smd_engine_t *engine, smd_chunk_t **out)
{
    smd_chunk_t *chunk = engine->chunks;

    while (chunk != NULL && (chunk->is_taken || chunk->buffer.pending > 0))
        chunk = chunk->next;
    if (chunk == NULL) {
        SMD_TRY(add_chunk(engine));
        chunk = engine->chunks;
    }
    chunk->is_taken = true;
    chunk->buffer.failure = NULL;
    *out = chunk;
    return SHMDS_OK;
}
