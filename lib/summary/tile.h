/* The inner loops of a summary. A *tile* is a few lines of doubles, small enough for the cache. A
 * *lane* has the moments of one place in the line. No lane sees another, so the width of a CPU's
 * vectors does not change any result. */
#ifndef SMD_SUMMARY_TILE_H
#define SMD_SUMMARY_TILE_H

#include <shmds.h>

#define SMD_TILE_LANES 4

/* The fields of smd_moments_t, for so many lanes. */
typedef struct {
    double count[SMD_TILE_LANES];
    double center[SMD_TILE_LANES], sum[SMD_TILE_LANES], squares[SMD_TILE_LANES];
    double min[SMD_TILE_LANES], max[SMD_TILE_LANES];
} smd_lane_group_t;

typedef struct {
    /* Adds `lines` lines of `width` numbers, and leaves out NaN. It works on whole groups, so it
     * reads a little past the last line, and the spare lanes of the last group mean nothing. */
    void (*add)(smd_lane_group_t *groups, const double *tile, size_t width, size_t lines);
    /* Converts `count` numbers of any type but the two 16-bit floats. */
    void (*widen)(double *out, const void *from, shmds_type_t type, size_t count);
    /* Makes NaN of the numbers whose mask byte is set. */
    void (*hide)(double *numbers, const uint8_t *mask, size_t count);
} smd_tile_loops_t;

extern const smd_tile_loops_t smd_tile_portable;
extern const smd_tile_loops_t smd_tile_avx2; /* only on x86-64 */

#endif
