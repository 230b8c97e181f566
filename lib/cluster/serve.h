/* What the collective creation of a shard needs: a server on each host, and the block of peers.
 *
 *   every rank        smd_serve_check()
 *   one rank a host   reserves the segment, then smd_server_start()
 *   all               exchange the cards
 *   one rank a host   smd_peers_encode(), smd_server_introduce(), seals with that block
 *   every rank        opens the dataset, then smd_member_enrol()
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

/* A card says which rows a host has and how to reach them. It holds keys, so it travels only as
 * the trust model allows. All cards of one dataset have this size, a multiple of 8. */
size_t smd_card_size(size_t column_count);

typedef struct smd_server smd_server_t;

/* Starts the server of a reserved segment, which need not be filled or sealed, and writes its
 * card. `fd` is any descriptor of the segment, and stays the caller's; the server takes a hold of
 * its own, and reaps `path` when it ends. It also ends if the caller dies before introducing it. */
shmds_status_t smd_server_start(int fd, const char *path, const smd_layout_t *layout,
                                const shmds_progress_t *progress, void *card, smd_server_t **out);

/* Makes host `self`'s block of peers from all cards, end to end in the order of their rows. Hosts
 * without rows have a card too. Refuses hosts whose transports differ. Free the block. */
shmds_status_t smd_peers_encode(const void *cards, size_t host_count, size_t column_count,
                                size_t self, void **block, size_t *size);

/* From now on the server lives until no host has another holder. */
shmds_status_t smd_server_introduce(smd_server_t *server, const void *block, size_t size);

/* Both free `server`, which may be NULL. Stopping waits until the server has dropped its hold. */
void smd_server_detach(smd_server_t *server);
void smd_server_stop(smd_server_t *server);

/* Counts this process among its host's group members, whether or not it keeps the handle. The
 * last of them to exit with status 0 waits until the other hosts have finished or died. Does
 * nothing for a dataset without a block of peers. */
shmds_status_t smd_member_enrol(shmds_dataset_t *dataset);

/* A stage is a buffer that other ranks can read, for moving rows between hosts during creation.
 * Any rank may have one. It has a server, but no name, and goes with its process. Its bytes may
 * change whenever nobody is reading them. */
typedef struct smd_stage smd_stage_t;

/* Writes a card of smd_card_size(0) bytes. */
shmds_status_t smd_stage_open(size_t size, const shmds_progress_t *progress, void *card,
                              smd_stage_t **out);
void *smd_stage_bytes(const smd_stage_t *stage);
/* Takes the cards of `count` stages, end to end, of which number `self` is this one. */
shmds_status_t smd_stage_connect(smd_stage_t *stage, const void *cards, size_t count, size_t self);
/* Copies from another stage, number `from`, into any memory. `size` is not 0. */
shmds_status_t smd_stage_read(smd_stage_t *stage, size_t from, uint64_t offset, uint64_t size,
                              void *out, const shmds_progress_t *progress);
void smd_stage_close(smd_stage_t *stage);

#endif
