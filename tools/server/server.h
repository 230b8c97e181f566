/* shmds-server keeps one host's part of a shard readable; see docs/remote.md.
 *
 * The main thread beats and accepts. Each connection has a thread, and one more watches the other
 * hosts. Nothing is ever torn down: the process just ends. */
#ifndef SERVER_H
#define SERVER_H

#include "cluster/control.h"
#include "cluster/vitals.h"

typedef struct {
    smd_server_config_t config;
    uint8_t *window;
    _Atomic uint64_t *vitals; /* the start of the window */
    int hold;                 /* a description with a shared lock on byte 0; -1 for a send buffer */
    int local_listener, tcp_listener;
    smd_engine_t *engine;             /* NULL over TCP */
    _Atomic(smd_network_t *) network; /* NULL until the peers are introduced */

    atomic_bool is_held; /* by another process of this host, at the last beat */
    atomic_size_t members, waiters;
    /* The watch's findings. */
    _Atomic uint64_t dismissals; /* how often it has found the other hosts finished */
    _Atomic uint64_t idle_at;    /* 1 + SMD_HELD_BEATS, from before it found all hosts idle */
} server_t;

/* Leaves the maker's session, descriptors, CPU binding and limits. Returns in a new process. */
void become_daemon(void);
/* Whether SIGTERM or SIGINT has come. */
bool is_asked_to_end(void);

/* Takes the hold, maps the window, and listens. Completes the contact in the order. */
shmds_status_t open_shard(server_t *server);

/* Takes over the socket. */
void start_session(server_t *server, int fd, bool is_local);

shmds_status_t start_watch(server_t *server);

#endif
