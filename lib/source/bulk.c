/* Long reads straight into their target. Copying from the page cache is bound by one core's
 * bandwidth, so a few threads take chunks in turn. */
#include "source/stream.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/thread.h"

#include <stdatomic.h>

enum {
    MAX_THREADS = 4,
    CHUNKS_FOR_A_THREAD = 4
};

typedef struct {
    uint8_t *out;
    uint64_t size;
    uint64_t offset;
    _Atomic uint64_t next;      /* the first byte that nobody has taken */
    _Atomic uint64_t uncounted; /* bytes that were read but are not on the meter yet */
} job_t;

typedef struct {
    job_t *job;
    smd_stream_t stream;
    pthread_t thread;
    uint64_t at; /* its last chunk, which lies past the end unless it failed */
} helper_t;

static shmds_status_t read_chunk(job_t *job, smd_stream_t *stream, uint64_t at)
{
    size_t size = smd_min(SMD_CHUNK_SIZE, job->size - at);

    SMD_TRY(smd_stream_read(stream, job->out + at, size, job->offset + at));
    job->uncounted += size;
    return SHMDS_OK;
}

static void *help(void *argument)
{
    helper_t *helper = argument;
    job_t *job = helper->job;

    do
        helper->at = atomic_fetch_add(&job->next, SMD_CHUNK_SIZE);
    while (helper->at < job->size && read_chunk(job, &helper->stream, helper->at) == SHMDS_OK);
    return NULL;
}

static shmds_status_t lead(job_t *job, smd_stream_t *stream)
{
    for (uint64_t at; (at = atomic_fetch_add(&job->next, SMD_CHUNK_SIZE)) < job->size;) {
        SMD_TRY(read_chunk(job, stream, at));
        SMD_TRY(smd_meter_add(stream->meter, atomic_exchange(&job->uncounted, 0)));
    }
    return SHMDS_OK;
}

/* A thread that cannot be started is merely missed. */
static size_t start_helpers(job_t *job, const smd_stream_t *stream, helper_t *helpers)
{
    uint64_t threads = smd_min(job->size / SMD_CHUNK_SIZE / CHUNKS_FOR_A_THREAD, MAX_THREADS);
    size_t count = 0;

    if (!stream->plain || threads < 2)
        return 0;
    for (threads = smd_min(threads, smd_cpu_count()); count + 1 < threads; count++) {
        helpers[count] = (helper_t){.job = job, .stream = *stream};
        if (smd_thread_start(&helpers[count].thread, help, &helpers[count]) != SHMDS_OK)
            break;
    }
    return count;
}

shmds_status_t smd_stream_read_bulk(smd_stream_t *stream, void *out, uint64_t size, uint64_t offset)
{
    job_t job = {.out = out, .size = size, .offset = offset};
    helper_t helpers[MAX_THREADS - 1];

    size_t count = start_helpers(&job, stream, helpers);
    shmds_status_t status = lead(&job, stream);
    job.next = size;
    for (size_t i = 0; i < count; i++) {
        pthread_join(helpers[i].thread, NULL);
        /* Messages are per thread, so a chunk that failed there is tried again here. */
        if (status == SHMDS_OK && helpers[i].at < size)
            status = read_chunk(&job, stream, helpers[i].at);
    }
    return status == SHMDS_OK ? smd_meter_add(stream->meter, job.uncounted) : status;
}
