/* A peer read is what one transfer reads from one host, through a socket or as one-sided gets. */
#ifndef SMD_REMOTE_PEER_READ_H
#define SMD_REMOTE_PEER_READ_H

#include "remote/iovecs.h"
#include "remote/wire.h"

/* As the read proceeds, `spans` and `targets` advance and `size` shrinks. */
typedef struct {
    size_t host;
    const smd_span_t *spans; /* none is empty, and all lie in the host's region */
    size_t span_count;
    uint64_t size;        /* their sum; 0 once all has arrived */
    smd_iovecs_t targets; /* where those bytes go, in order */
    /* If set, gets hand their bytes to this instead. It returns false to give up. */
    bool (*sink)(void *context, const void *bytes, size_t size);
    void *context;
    uint64_t operations; /* gets or requests so far */
} smd_peer_read_t;

#endif
