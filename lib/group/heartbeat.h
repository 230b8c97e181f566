/* A rank's heartbeat in the rendezvous folder: a file that a thread keeps changing, so that a
 * rank that is busy for an hour can be told from one that has died. */
#ifndef SMD_GROUP_HEARTBEAT_H
#define SMD_GROUP_HEARTBEAT_H

#include <shmds.h>

#define SMD_HEARTBEAT_PREFIX "heartbeat."

typedef struct smd_heartbeat smd_heartbeat_t;

/* Makes the rank's file. False with errno, which is EEXIST if the rank has one. */
bool smd_heartbeat_create(const char *session, uint32_t rank);

/* Removes the rank's file, and the whole session if that was the last. */
void smd_heartbeat_remove(const char *session, uint32_t rank);

/* A number above 0 that changes while the rank lives. False with errno, ENOENT if it has left. */
bool smd_heartbeat_read(const char *session, uint32_t rank, uint64_t *out);

/* Changes the file several times in each `timeout`, and removes it if the process exits.
 * `session` must outlive the heartbeat. */
shmds_status_t smd_heartbeat_start(const char *session, uint32_t rank, double timeout,
                                   smd_heartbeat_t **out);

/* Frees the heartbeat, which may be NULL, and leaves the file. Also for a forked child's copy. */
void smd_heartbeat_stop(smd_heartbeat_t *heartbeat);

#endif
