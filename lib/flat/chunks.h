/* Which chunks of a flat view to fill, and which to drop. It only keeps the books: the pager does
 * the work, and calls all of this under its lock. */
#ifndef SMD_FLAT_CHUNKS_H
#define SMD_FLAT_CHUNKS_H

#include <shmds.h>
#include <sys/types.h>

#define SMD_NO_CHUNK UINT32_MAX

typedef enum {
    SMD_CHUNK_ABSENT = 0,
    SMD_CHUNK_FILLING,
    SMD_CHUNK_PRESENT,
    SMD_CHUNK_DROPPING,
    SMD_CHUNK_LOST
} smd_chunk_state_t;

typedef struct {
    uint32_t newer; /* in the queue */
    uint8_t state;
    bool is_queued, was_filled;
} smd_chunk_t;

typedef struct smd_reader smd_reader_t;

/* Set the first three fields, and leave the rest zero. */
typedef struct {
    smd_chunk_t *table; /* all zeros at first */
    uint32_t count;
    uint32_t most; /* that the budget has room for */

    uint32_t oldest, newest, queued; /* the chunks that take memory, in the order of filling */
    uint64_t faults, refills;
    smd_reader_t *readers; /* the threads that have faulted; free() it in the end */
    size_t reader_count;
} smd_chunks_t;

/* Notes that a thread needs a chunk. `ticket` rises from call to call. False without memory. */
bool smd_chunks_fault(smd_chunks_t *chunks, pid_t thread, uint32_t chunk, uint64_t ticket);

/* Each of these gives an absent chunk, or SMD_NO_CHUNK. The first gives the one that has been
 * waited for the longest, and the second one that will be needed soon. They consider only tickets
 * below `*ticket`, which they lower to that of their choice. */
uint32_t smd_chunks_awaited(const smd_chunks_t *chunks, uint64_t *ticket);
uint32_t smd_chunks_ahead(smd_chunks_t *chunks, uint64_t *ticket);

/* A thread that waits for the chunk, or 0. */
pid_t smd_chunks_waiter(const smd_chunks_t *chunks, uint32_t chunk);

/* A fill ends as PRESENT, or if it has failed as ABSENT or LOST. */
void smd_chunks_begin_fill(smd_chunks_t *chunks, uint32_t chunk);
void smd_chunks_end_fill(smd_chunks_t *chunks, uint32_t chunk, smd_chunk_state_t state);

/* While there are too many, marks the oldest that can be spared as DROPPING, and returns it. */
uint32_t smd_chunks_begin_drop(smd_chunks_t *chunks);

#endif
