/* A peer read done over a socket: one request for all its spans, and their bytes in reply. */
#ifndef SMD_REMOTE_STREAM_H
#define SMD_REMOTE_STREAM_H

#include "remote/peer_read.h"

/* Start with the first three set, and the rest zero. It must not move afterwards. */
typedef struct {
    int fd;
    uint32_t inode; /* of the socket */
    smd_request_t request;
    struct iovec message[2];
    smd_iovecs_t unsent;
    smd_reply_t reply;
    size_t reply_size; /* received so far */
    uint64_t expected; /* bytes that the current request has yet to bring */
} smd_tcp_stream_t;

/* Each does what it can without blocking, and sets `*moved` if that was anything. The message of
 * a failure is only the reason. `bounce` has SMD_BOUNCE_SIZE bytes. */
shmds_status_t smd_tcp_stream_send(smd_tcp_stream_t *stream, smd_peer_read_t *peer_read,
                                   bool *moved);
shmds_status_t smd_tcp_stream_receive(smd_tcp_stream_t *stream, smd_peer_read_t *peer_read,
                                      void *bounce, bool *moved);

/* PEER, unless errno says that the fault is this process's own. */
shmds_status_t smd_fail_connection(void);

#endif
