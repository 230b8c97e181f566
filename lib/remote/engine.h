/* A UCX worker that threads share, and its registered buffers. */
#ifndef SMD_REMOTE_ENGINE_H
#define SMD_REMOTE_ENGINE_H

#include "remote/ucx.h"

#include <pthread.h>

/* Gets land here, not in the caller's memory: registering costs more than a copy, and heap pages
 * that are registered during a fork vanish from the child. */
typedef struct smd_chunk {
    smd_receive_buffer_t buffer;
    bool is_taken;
    struct smd_chunk *next;
} smd_chunk_t;

typedef struct {
    pthread_mutex_t lock; /* around every use of the rest, and of links and receive buffers */
    const smd_ucx_table_t *call;
    smd_ucx_t *ucx;
    smd_chunk_t *chunks;
} smd_engine_t;

/* For a reader. Never in a forked child. */
shmds_status_t smd_engine_open(const smd_contact_t *self, smd_engine_t **out);
/* Its links must have been disconnected. */
void smd_engine_close(smd_engine_t *engine);

/* For a server: also registers its window, completes `self`, and starts a thread that answers
 * connection requests until the process ends. */
shmds_status_t smd_engine_serve(smd_contact_t *self, void *window, smd_engine_t **out);

/* With the lock held, or by its only user. */
void smd_engine_disconnect(smd_engine_t *engine, smd_endpoint_t *link);

/* With the lock held. Clear `is_taken` to give a chunk back, even with gets pending. */
shmds_status_t smd_engine_take_chunk(smd_engine_t *engine, smd_chunk_t **out);

#endif
