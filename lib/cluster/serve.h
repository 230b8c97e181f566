/* What the collective creation of a shard needs: a server on each host, and the block of peers.
 *
 *   every rank        smd_serve_check()
 *   one rank a host   reserves the segment, then smd_server_start()
 *   all               exchange the peer records
 *   one rank a host   smd_peers_encode(), smd_server_introduce(), seals with that block
 *   every rank        opens the dataset, then smd_member_register()
 *   all               agree that everyone has succeeded
 *   one rank a host   smd_server_detach(), or after a failure at any step smd_server_stop()
 *
 * A shard on a single host needs none of this. */
#ifndef SMD_CLUSTER_SERVE_H
#define SMD_CLUSTER_SERVE_H

#include "dataset/dataset.h"

/* Whether SHMDS_TRANSPORT, SHMDS_DEVICE and SHMDS_TIMEOUT make sense on this host. Quick, and
 * does not load UCX. */
shmds_status_t smd_serve_check(void);

/* A peer record says which rows a host has and how to reach them. It holds keys, so it travels only
 * as the trust model allows. All peer records of one dataset have this size, a multiple of 8. */
size_t smd_peer_record_size(size_t column_count);

typedef struct smd_server smd_server_t;

/* Starts the server of a reserved segment, which need not be filled or sealed, and writes its
 * peer record. `fd` is any descriptor of the segment, and stays the caller's; the server takes a
 * hold of its own, and reaps `path` when it ends. It also ends if the caller dies before
 * introducing it. */
shmds_status_t smd_server_start(int fd, const char *path, const smd_directory_t *directory,
                                const shmds_progress_t *progress, void *record, smd_server_t **out);

/* Makes host `self`'s block of peers from all peer records, end to end in the order of their rows.
 * Hosts without rows have a peer record too. Refuses hosts whose transports differ. Free the block.
 */
shmds_status_t smd_peers_encode(const void *records, size_t host_count, size_t column_count,
                                size_t self, void **block, size_t *size);

/* From now on the server lives until no host has another holder. */
shmds_status_t smd_server_introduce(smd_server_t *server, const void *block, size_t size);

/* Both free `server`, which may be NULL. Stopping waits until the server has dropped its hold. */
void smd_server_detach(smd_server_t *server);
void smd_server_stop(smd_server_t *server);

/* Counts this process among its host's group members, whether or not it keeps the handle. The
 * last of them to exit with status 0 waits until the other hosts have finished or died. Does
 * nothing for a dataset without a block of peers. */
shmds_status_t smd_member_register(shmds_dataset_t *dataset);

/* A send buffer is a buffer that other ranks can read, for moving rows between hosts during
 * creation. Any rank may have one. It has a server, but no name, and goes with its process. Its
 * bytes may change whenever nobody is reading them. */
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
