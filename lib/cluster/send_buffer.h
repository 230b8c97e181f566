/* A send buffer is a buffer that other ranks can read, for moving rows between hosts during
 * creation. Any rank may have one. It has a server, but no name, and goes with its process. Its
 * bytes may change whenever nobody is reading them. */
#ifndef SMD_CLUSTER_SEND_BUFFER_H
#define SMD_CLUSTER_SEND_BUFFER_H

#include <shmds.h>

typedef struct smd_send_buffer smd_send_buffer_t;

/* Writes a peer record of smd_peer_record_size(0) bytes. */
shmds_status_t smd_send_buffer_open(size_t size, const shmds_progress_t *progress, void *record,
                                    smd_send_buffer_t **out);
void *smd_send_buffer_bytes(const smd_send_buffer_t *send_buffer);
/* Takes the peer records of `count` send buffers, end to end, of which number `self` is this one.
 */
shmds_status_t smd_send_buffer_connect(smd_send_buffer_t *send_buffer, const void *records,
                                       size_t count, size_t self);
/* Copies from another send buffer, number `from`, into any memory. `size` is not 0. */
shmds_status_t smd_send_buffer_read(smd_send_buffer_t *send_buffer, size_t from, uint64_t offset,
                                    uint64_t size, void *out, const shmds_progress_t *progress);
void smd_send_buffer_close(smd_send_buffer_t *send_buffer);

#endif
