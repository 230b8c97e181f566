#include "group/session.h"

#include "base/error.h"
#include "base/fork.h"
#include "group/files.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define END_FILE          "end"
#define RANKS_FOR_A_PAUSE 64

typedef struct {
    char text[40];
} name_t;

static name_t message_name(uint64_t round, uint32_t rank)
{
    name_t name;

    snprintf(name.text, sizeof name.text, "%" PRIu64 ".%u", round, rank);
    return name;
}

static bool publish(const smd_session_t *session, const char *name, const void *bytes, size_t size)
{
    char temporary[2 * sizeof(name_t)];

    snprintf(temporary, sizeof temporary, "new.%u.%s", session->rank, name);
    return smd_file_publish(session->path, temporary, name, bytes, size);
}

shmds_status_t smd_session_check_end(const smd_session_t *session)
{
    char reason[SMD_MESSAGE_SIZE];

    if (smd_file_read_text(session->path, END_FILE, reason, sizeof reason))
        return smd_fail(SHMDS_E_PEER, "%s", reason);
    if (smd_folder_is_gone(session->path))
        return smd_fail(SHMDS_E_PEER,
                        "the group has ended: %s was removed, because a rank died or %s",
                        session->path,
                        session->round > 0 ? "by hand"
                                           : "another job is joining there; give each job its own "
                                             "SHMDS_NAMESPACE or SHMDS_RENDEZVOUS");
    return SHMDS_OK;
}

void smd_session_end(const smd_session_t *session)
{
    char reason[SMD_MESSAGE_SIZE + 40];

    if (smd_folder_has(session->path, END_FILE))
        return;
    snprintf(reason, sizeof reason, "rank %u ended the group: %s", session->rank,
             shmds_last_error());
    publish(session, END_FILE, reason, strlen(reason));
}

static shmds_status_t fail_on_file(const smd_session_t *session, const char *verb)
{
    SMD_TRY(smd_session_check_end(session));
    return smd_fail_errno("cannot %s the rendezvous folder %s", verb, session->path);
}

static shmds_status_t fail_on_silence(smd_session_t *session, uint32_t rank)
{
    session->met_silence = true;
    session->silent = rank;
    if (session->round == 0)
        return smd_fail(SHMDS_E_PEER,
                        "rank %u of %u has not joined within %g s; start every rank with the same "
                        "size and namespace, set SHMDS_RENDEZVOUS to a folder that all hosts "
                        "share, or raise SHMDS_TIMEOUT",
                        rank, session->size, session->timeout);
    return smd_fail(SHMDS_E_PEER,
                    "rank %u has been silent for %g s (SHMDS_TIMEOUT): it has died, is stopped, "
                    "or cannot write to %s",
                    rank, session->timeout, session->path);
}

/* Says whether the rank's heartbeat has changed. One that cannot be read counts as unchanged. */
static shmds_status_t check_heartbeat(smd_session_t *session, uint32_t rank, bool *changed)
{
    smd_watched_peer_t *peer = &session->peers[rank];
    uint64_t heartbeat = peer->heartbeat;

    if (!smd_heartbeat_read(session->path, rank, &heartbeat) && errno == ENOENT &&
        session->round > 0) {
        SMD_TRY(smd_session_check_end(session));
        return smd_fail(SHMDS_E_PEER,
                        "rank %u has left the group, or exited, without making this collective "
                        "call",
                        rank);
    }
    *changed = heartbeat != peer->heartbeat;
    peer->heartbeat = heartbeat;
    return SHMDS_OK;
}

/* Looks at the ranks that may still be awaited. While ranks are still joining, only the first
 * missing one is timed, and any arrival restarts its timer. So a large job may start slowly. */
static shmds_status_t look(smd_session_t *session, uint32_t first, double elapsed)
{
    uint32_t end = session->rank == 0 ? session->size : 1;

    for (uint32_t rank = first; rank < end; rank++) {
        uint32_t timed = session->round == 0 ? first : rank;
        bool changed;
        SMD_TRY(check_heartbeat(session, rank, &changed));
        if (changed)
            session->peers[timed].silence = 0;
        else if (timed == rank)
            session->peers[rank].silence += elapsed;
    }
    for (uint32_t rank = first; rank < end; rank++)
        if (session->peers[rank].silence >= session->timeout)
            return fail_on_silence(session, rank);
    return SHMDS_OK;
}

/* The larger the group, the less often each rank asks the file server. */
static double look_interval(const smd_session_t *session)
{
    double interval = 0.05 + 0.001 * session->size;

    return interval < session->timeout / 4 ? interval : session->timeout / 4;
}

shmds_status_t smd_session_pause(smd_session_t *session, uint32_t rank, smd_poll_t *poll)
{
    /* In a large group waiting ranks pause longer, to leave the file server to the others. */
    for (uint32_t i = 0; i <= (session->rank == 0 ? 0 : session->size / RANKS_FOR_A_PAUSE); i++)
        SMD_TRY(smd_poll_pause(poll));
    double now = smd_now(), elapsed = now - session->last_look;
    if (elapsed < look_interval(session))
        return SHMDS_OK;
    session->last_look = now;
    if (session->rank == 0 || session->round > 0)
        SMD_TRY(smd_session_check_end(session));
    /* A long gap means that this rank was suspended, perhaps with the whole job. So it counts
     * as half the timeout at most. */
    return look(session, rank, elapsed < session->timeout / 2 ? elapsed : session->timeout / 2);
}

shmds_status_t smd_session_collect(smd_session_t *session, const smd_message_t *mine,
                                   smd_bundle_t *all, const shmds_progress_t *progress)
{
    uint8_t *own = smd_bundle_extend(all, smd_message_padded_size(mine->head));

    if (own == NULL)
        return smd_fail_memory("the group's messages");
    smd_message_write(mine, own);
    for (uint32_t rank = 1; rank < session->size; rank++) {
        name_t name = message_name(session->round, rank);
        smd_poll_t poll = {.progress = progress};
        while (!smd_file_append_to(session->path, name.text, all)) {
            if (errno != ENOENT)
                return fail_on_file(session, "read from");
            SMD_TRY(smd_session_pause(session, rank, &poll));
        }
        smd_file_remove(session->path, name.text);
    }
    return SHMDS_OK;
}

shmds_status_t smd_session_announce(smd_session_t *session, const smd_bundle_t *all)
{
    if (session->round > 0)
        smd_file_remove(session->path, message_name(session->round - 1, 0).text);
    if (!publish(session, message_name(session->round, 0).text, smd_bundle_bytes(all), all->size))
        return fail_on_file(session, "write to");
    session->round++;
    return SHMDS_OK;
}

shmds_status_t smd_session_post(smd_session_t *session, const smd_message_t *mine)
{
    size_t padded_size = smd_message_padded_size(mine->head);
    uint8_t *bytes = malloc(padded_size);

    if (bytes == NULL)
        return smd_fail_memory("the group's messages");
    smd_message_write(mine, bytes);
    bool posted =
        publish(session, message_name(session->round, session->rank).text, bytes, padded_size);
    shmds_status_t status = posted ? SHMDS_OK : fail_on_file(session, "write to");
    free(bytes);
    return status;
}

shmds_status_t smd_session_receive(smd_session_t *session, smd_bundle_t *all)
{
    if (!smd_file_append_to(session->path, message_name(session->round, 0).text, all))
        return errno == ENOENT ? SHMDS_E_NOT_FOUND : fail_on_file(session, "read from");
    session->round++;
    return SHMDS_OK;
}

static shmds_status_t await(smd_session_t *session, smd_bundle_t *all,
                            const shmds_progress_t *progress)
{
    smd_poll_t poll = {.progress = progress};
    shmds_status_t waited = SHMDS_OK;

    /* Reads once more after SHMDS_E_PEER: rank 0 may have announced, and then left. */
    while (waited == SHMDS_OK || waited == SHMDS_E_PEER) {
        shmds_status_t status = smd_session_receive(session, all);
        if (status != SHMDS_E_NOT_FOUND)
            return status;
        if (waited != SHMDS_OK)
            break;
        waited = smd_session_pause(session, 0, &poll);
    }
    return waited;
}

static shmds_status_t exchange(smd_session_t *session, const smd_message_t *mine, smd_bundle_t *all,
                               const shmds_progress_t *progress)
{
    session->last_look = smd_now();
    if (session->rank == 0) {
        SMD_TRY(smd_session_collect(session, mine, all, progress));
        return smd_session_announce(session, all);
    }
    SMD_TRY(smd_session_post(session, mine));
    return await(session, all, progress);
}

shmds_status_t smd_session_exchange(smd_channel_t *channel, const smd_message_t *mine,
                                    smd_bundle_t *all, const shmds_progress_t *progress)
{
    smd_session_t *session = (smd_session_t *)channel;
    shmds_status_t status = exchange(session, mine, all, progress);

    if (status != SHMDS_OK) {
        smd_session_end(session);
        smd_session_leave(session);
    }
    return status;
}

/* A dead rank cannot remove its heartbeat file, so the rank that noticed does. Other ranks may be
 * dead too, so it also removes the folder, once the waiting ranks have had time to read the reason.
 */
static void clear_up(const smd_session_t *session)
{
    double deadline = smd_now() + 1 + 4 * look_interval(session);
    smd_poll_t poll = {0};

    smd_heartbeat_remove(session->path, session->silent);
    while (!smd_folder_is_gone(session->path) && smd_now() < deadline)
        smd_poll_pause(&poll);
    smd_folder_remove(session->path);
}

void smd_session_leave(smd_session_t *session)
{
    smd_heartbeat_stop(session->heartbeat);
    session->heartbeat = NULL;
    if (!session->inside || session->generation != smd_fork_generation())
        return;
    session->inside = false;
    smd_heartbeat_remove(session->path, session->rank);
    if (session->met_silence)
        clear_up(session);
}

void smd_session_close(smd_channel_t *channel)
{
    smd_session_leave((smd_session_t *)channel);
    free(channel);
}
