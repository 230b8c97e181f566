/* Counts the segments that this process seals from some moment on, and their memory. */
#ifndef SMD_SEGMENT_TALLY_H
#define SMD_SEGMENT_TALLY_H

#include "segment/segment.h"

#include <stdatomic.h>

typedef struct smd_tally smd_tally_t;

/* It starts as zeros, and must stay at one address until it is ended. */
struct smd_tally {
    _Atomic uint64_t count;
    _Atomic uint64_t peak_bytes; /* the most that they took at one time, while they were held */

    /* Under the fork lock. */
    uint64_t bytes;
    uint64_t first_serial;
    smd_tally_t *next;
};

void smd_tally_begin(smd_tally_t *tally);
/* Its figures stay. Does nothing to one that has ended, or has not begun. */
void smd_tally_end(smd_tally_t *tally);

/* Under the fork lock: when a segment has been sealed, and at any segment's last release. */
void smd_tallies_add(smd_segment_t *segment);
void smd_tallies_remove(const smd_segment_t *segment);

#endif
