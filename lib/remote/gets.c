#include "remote/gets.h"

#include "base/checked.h"
#include "base/error.h"

#include <string.h>

/* Two chunks of these fill a send queue several times over; UCX holds the rest back. */
#define GETS_IN_A_CHUNK 512

static shmds_status_t check(const char *reason)
{
    return reason == NULL ? SHMDS_OK : smd_fail(SHMDS_E_PEER, "UCX reports \"%s\"", reason);
}

/* With the lock held. */
static void drop_link(smd_gets_t *gets)
{
    if (*gets->link != NULL)
        smd_engine_disconnect(gets->engine, *gets->link);
    *gets->link = NULL;
}

/* A link can break while it is idle and its peer lives, as when a job is suspended. */
static void drop_broken_link(smd_gets_t *gets)
{
    bool is_ready;

    if (*gets->link != NULL && gets->engine->call->link_state(*gets->link, &is_ready) != NULL)
        drop_link(gets);
}

/* No get is queued before the link is ready, so that giving up on it is safe. */
static shmds_status_t check_link(smd_gets_t *gets, bool *moved)
{
    const smd_engine_t *engine = gets->engine;
    bool was_connected = gets->is_connected;

    if (was_connected && *gets->link == NULL)
        return smd_fail(SHMDS_E_PEER, "another read has found it dead");
    if (*gets->link == NULL)
        SMD_TRY(check(engine->call->connect(engine->ucx, gets->peer, gets->link)));
    SMD_TRY(check(engine->call->link_state(*gets->link, &gets->is_connected)));
    *moved |= gets->is_connected && !was_connected;
    return SHMDS_OK;
}

static shmds_status_t launch_chunk(smd_gets_t *gets, smd_peer_read_t *peer_read)
{
    SMD_TRY(smd_engine_take_chunk(gets->engine, &gets->flight[gets->chunk_count].chunk));
    smd_receive_buffer_t *buffer = &gets->flight[gets->chunk_count].chunk->buffer;
    size_t *used = &gets->flight[gets->chunk_count++].size;

    *used = 0;
    for (int i = 0; i < GETS_IN_A_CHUNK && peer_read->span_count > 0 && *used < buffer->size; i++) {
        size_t size = smd_min(peer_read->spans->size - gets->span_done, buffer->size - *used);

        SMD_TRY(check(gets->engine->call->get(
            *gets->link, peer_read->spans->offset + gets->span_done, size, buffer, *used)));
        peer_read->operations++;
        *used += size;
        gets->span_done += size;
        if (gets->span_done == peer_read->spans->size) {
            gets->span_done = 0;
            peer_read->spans++;
            peer_read->span_count--;
        }
    }
    return SHMDS_OK;
}

/* With the lock held. */
static shmds_status_t advance(smd_gets_t *gets, smd_peer_read_t *peer_read, bool *moved)
{
    gets->engine->call->progress(gets->engine->ucx);
    if (!gets->has_begun)
        drop_broken_link(gets);
    gets->has_begun = true;
    SMD_TRY(check_link(gets, moved));
    while (gets->is_connected && peer_read->span_count > 0 &&
           gets->chunk_count < SMD_CHUNKS_IN_FLIGHT)
        SMD_TRY(launch_chunk(gets, peer_read));
    if (gets->chunk_count == 0)
        return SHMDS_OK;

    const smd_receive_buffer_t *oldest = &gets->flight[0].chunk->buffer;
    *moved |= oldest->pending != gets->pending || oldest->pending == 0;
    gets->pending = oldest->pending;
    return check(oldest->failure);
}

static shmds_status_t deliver_oldest(smd_gets_t *gets, smd_peer_read_t *peer_read)
{
    smd_chunk_t *chunk = gets->flight[0].chunk;
    size_t size = gets->flight[0].size;

    if (peer_read->sink == NULL)
        smd_iovecs_scatter(&peer_read->targets, chunk->buffer.bytes, size);
    else if (!peer_read->sink(peer_read->context, chunk->buffer.bytes, size))
        return smd_fail(SHMDS_E_CANCELLED, "the reader has gone");
    peer_read->size -= size;
    memmove(gets->flight, gets->flight + 1, --gets->chunk_count * sizeof *gets->flight);
    pthread_mutex_lock(&gets->engine->lock);
    chunk->is_taken = false;
    pthread_mutex_unlock(&gets->engine->lock);
    return SHMDS_OK;
}

shmds_status_t smd_gets_step(smd_gets_t *gets, smd_peer_read_t *peer_read, bool *moved)
{
    pthread_mutex_lock(&gets->engine->lock);
    shmds_status_t status = advance(gets, peer_read, moved);
    pthread_mutex_unlock(&gets->engine->lock);
    if (status != SHMDS_OK || gets->chunk_count == 0 || gets->pending > 0)
        return status;
    return deliver_oldest(gets, peer_read);
}

void smd_gets_end(smd_gets_t *gets, bool peer_failed)
{
    pthread_mutex_lock(&gets->engine->lock);
    while (gets->chunk_count > 0)
        gets->flight[--gets->chunk_count].chunk->is_taken = false;
    if (peer_failed)
        drop_link(gets);
    pthread_mutex_unlock(&gets->engine->lock);
}
