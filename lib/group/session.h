/* Exchanges through a session: a folder with a random name, which one group has to itself.
 *
 *   heartbeat.RANK  exists while the rank is in the group
 *   ROUND.RANK      the rank's message, until rank 0 has read it
 *   ROUND.0         all messages, from rank 0, until everyone has sent the next
 *   end             why the group has ended, unless its ranks simply released it
 *
 * So rank 0 handles one file for each rank in a round, and the others handle two in all. Rank 0
 * watches every heartbeat while it waits, and the others watch rank 0's. */
#ifndef SMD_GROUP_SESSION_H
#define SMD_GROUP_SESSION_H

#include "base/wait.h"
#include "group/channel.h"
#include "group/heartbeat.h"

#include <limits.h>

typedef struct {
    uint64_t heartbeat; /* as last read; 0 before the rank arrives */
    double silence;     /* seconds for which it has not changed */
} smd_watched_peer_t;

typedef struct {
    smd_channel_t channel;
    char path[PATH_MAX];
    uint32_t rank, size;
    uint64_t round; /* 0 while ranks are arriving */
    double timeout;
    uint64_t generation;
    bool inside; /* this rank has a heartbeat file */
    smd_heartbeat_t *heartbeat;
    double last_look;
    bool met_silence;           /* a rank was silent for the timeout */
    uint32_t silent;            /* which rank it was */
    smd_watched_peer_t peers[]; /* by rank; only rank 0 has more than one */
} smd_session_t;

/* The steps of an exchange. Rank 0 collects, then announces; the others post, then receive. */
shmds_status_t smd_session_collect(smd_session_t *session, const smd_message_t *mine,
                                   smd_bundle_t *all, const shmds_progress_t *progress);
shmds_status_t smd_session_announce(smd_session_t *session, const smd_bundle_t *all);
shmds_status_t smd_session_post(smd_session_t *session, const smd_message_t *mine);
/* Does not wait: SHMDS_E_NOT_FOUND, without a message, if the bundle is not there yet. */
shmds_status_t smd_session_receive(smd_session_t *session, smd_bundle_t *all);

/* One pause in a wait for `rank`. SHMDS_E_PEER if the session has ended, or an awaited rank
 * has left or is silent. */
shmds_status_t smd_session_pause(smd_session_t *session, uint32_t rank, smd_poll_t *poll);

/* SHMDS_E_PEER, with the reason, if the session has ended. */
shmds_status_t smd_session_check_end(const smd_session_t *session);
/* Ends it for all ranks, with this thread's last error as the reason. */
void smd_session_end(const smd_session_t *session);

/* Takes this rank out. The last rank to leave removes the folder. */
void smd_session_leave(smd_session_t *session);

/* The functions of its channel. */
shmds_status_t smd_session_exchange(smd_channel_t *channel, const smd_message_t *mine,
                                    smd_bundle_t *all, const shmds_progress_t *progress);
void smd_session_close(smd_channel_t *channel);

#endif
