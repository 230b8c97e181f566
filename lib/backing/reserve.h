/* Getting a backing's memory before anything is written to it, so that a shortage is an error and
 * not a signal. */
#ifndef SMD_BACKING_RESERVE_H
#define SMD_BACKING_RESERVE_H

#include "backing/announce.h"
#include "backing/backing.h"

/* The most that a new backing in this folder could take now. */
uint64_t smd_backing_room(const char *folder);

typedef struct {
    const char *name; /* of the dataset, for messages */
    const char *folder;
    uint64_t size;
    const shmds_progress_t *progress;

    /* A further limit to check, if other processes were to take `others` bytes first. */
    shmds_status_t (*check)(void *context, uint64_t others);
    void *context;

    /* Private memory that `fill` gives back, so that it need not be spare. If `fill` is set, it is
     * called whenever the first `done` bytes have been allocated, and returns what is still held.
     */
    uint64_t held;
    uint64_t (*fill)(void *context, uint64_t done);

    smd_announcement_t announcement; /* set by smd_reservation_begin() */
} smd_reservation_t;

/* Whether the folder, or memory, has room for the reservation now. It need not have begun. */
shmds_status_t smd_reservation_check_folder(const smd_reservation_t *reservation);
shmds_status_t smd_reservation_check_memory(const smd_reservation_t *reservation);

/* Fails if there is no room. If there is room for this reservation, but not for it and those that
 * others have begun, it waits for them and looks again. After a success, end the reservation. */
shmds_status_t smd_reservation_begin(smd_reservation_t *reservation);

/* Allocates every page from `offset` on, as huge pages where the kernel agrees. `writable` maps the
 * file from its start. `ways` is the number of NUMA nodes that it is interleaved over, or 1. */
shmds_status_t smd_reservation_allocate(smd_reservation_t *reservation,
                                        const smd_backing_t *backing, uint8_t *writable,
                                        uint64_t offset, uint32_t ways);

void smd_reservation_end(smd_reservation_t *reservation);

#endif
