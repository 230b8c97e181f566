/* Deals a column's elements out to lanes, so that each lane gets those of only one feature. */
#ifndef SMD_SUMMARY_LANES_H
#define SMD_SUMMARY_LANES_H

#include "summary/moments.h"
#include "summary/tile.h"

#include <shmds.h>

/* The elements come as a run for each feature in turn, and then from the first feature again. */
typedef struct {
    const smd_tile_loops_t *loops;
    shmds_type_t type;
    size_t features, run;
    bool by_feature;     /* each feature has `width` lanes; otherwise a line holds whole turns */
    size_t width, lines; /* of a full tile */
    size_t count;        /* of lanes */
    smd_lane_group_t *groups;
    double *tile;
} smd_lanes_t;

/* `type` is a number, but not a 16-bit float. Free the lanes afterwards, even if this fails. */
shmds_status_t smd_lanes_open(smd_lanes_t *lanes, shmds_type_t type, size_t features, size_t run);
void smd_lanes_free(smd_lanes_t *lanes);

/* Zeros, on whole cache lines, with the spare bytes that the loops read past the end. free() it. */
void *smd_lanes_buffer(size_t size);

/* Adds `count` elements from such a buffer, which are whole turns. `mask` may be NULL. */
void smd_lanes_add(smd_lanes_t *lanes, const void *values, const uint8_t *mask, size_t count);

/* Gives the moments of each feature. */
void smd_lanes_collect(const smd_lanes_t *lanes, smd_moments_t *out);

#endif
