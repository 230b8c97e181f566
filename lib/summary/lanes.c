#include "summary/lanes.h"

#include "base/checked.h"
#include "base/dtype.h"
#include "base/error.h"
#include "kernel/kernel.h"

#include <stdlib.h>
#include <string.h>

enum {
    CACHE_LINE = 64,
    LEAST_WIDTH = 32,    /* a multiple of SMD_TILE_LANES */
    WIDEST_TURN = 4096,  /* a lane for each element of a longer turn would leave the cache */
    MOST_LINES = 32,     /* between two moves of the center; it bounds what can cancel */
    TILE_NUMBERS = 32768 /* unless one line has more */
};

static const smd_tile_loops_t *best_loops(void)
{
#ifdef __x86_64__
    if (smd_kernel(0) != &smd_kernel_portable)
        return &smd_tile_avx2;
#endif
    return &smd_tile_portable;
}

void *smd_lanes_buffer(size_t size)
{
    size_t padded = (size / CACHE_LINE + 2) * CACHE_LINE;
    void *buffer = padded > size ? aligned_alloc(CACHE_LINE, padded) : NULL;

    return buffer != NULL ? memset(buffer, 0, padded) : NULL;
}

shmds_status_t smd_lanes_open(smd_lanes_t *lanes, shmds_type_t type, size_t features, size_t run)
{
    size_t turn = features * run;

    *lanes = (smd_lanes_t){.loops = best_loops(), .type = type, .features = features, .run = run};
    if (turn == 0)
        return SHMDS_OK;
    lanes->by_feature = turn > WIDEST_TURN && run >= LEAST_WIDTH;
    lanes->width = lanes->by_feature ? LEAST_WIDTH : (LEAST_WIDTH + turn - 1) / turn * turn;
    lanes->lines = smd_min(smd_max(TILE_NUMBERS / lanes->width, 1), MOST_LINES);
    lanes->count = lanes->by_feature ? features * lanes->width : lanes->width;

    size_t groups = lanes->count / SMD_TILE_LANES + 1;
    lanes->groups = calloc(groups, sizeof *lanes->groups);
    lanes->tile = smd_lanes_buffer(lanes->lines * lanes->width * sizeof *lanes->tile);
    if (lanes->groups == NULL || lanes->tile == NULL)
        return smd_fail_memory("a summary");
    for (size_t lane = 0; lane < groups * SMD_TILE_LANES; lane++) {
        lanes->groups[lane / SMD_TILE_LANES].min[lane % SMD_TILE_LANES] = INFINITY;
        lanes->groups[lane / SMD_TILE_LANES].max[lane % SMD_TILE_LANES] = -INFINITY;
    }
    return SHMDS_OK;
}

void smd_lanes_free(smd_lanes_t *lanes)
{
    free(lanes->groups);
    free(lanes->tile);
}

/* Elements `first` to `end - 1`, from the first lane of `groups` on. */
static void add_tiles(const smd_lanes_t *lanes, smd_lane_group_t *groups, const uint8_t *values,
                      const uint8_t *mask, size_t first, size_t end)
{
    size_t size = smd_type_size(lanes->type), width = lanes->width;

    for (size_t at = first; at < end; at += lanes->lines * width) {
        size_t count = smd_min(lanes->lines * width, end - at), lines = (count + width - 1) / width;

        if (lanes->type == SHMDS_FLOAT64 && mask == NULL && count == lines * width) {
            lanes->loops->add(groups, (const double *)values + at, width, lines);
            continue;
        }
        lanes->loops->widen(lanes->tile, values + at * size, lanes->type, count);
        if (mask != NULL)
            lanes->loops->hide(lanes->tile, mask + at, count);
        for (size_t i = count; i < lines * width; i++)
            lanes->tile[i] = NAN;
        lanes->loops->add(groups, lanes->tile, width, lines);
    }
}

void smd_lanes_add(smd_lanes_t *lanes, const void *values, const uint8_t *mask, size_t count)
{
    if (!lanes->by_feature) {
        add_tiles(lanes, lanes->groups, values, mask, 0, count);
        return;
    }
    for (size_t run = 0; run < count / lanes->run; run++)
        add_tiles(lanes, lanes->groups + run % lanes->features * (lanes->width / SMD_TILE_LANES),
                  values, mask, run * lanes->run, (run + 1) * lanes->run);
}

void smd_lanes_collect(const smd_lanes_t *lanes, smd_moments_t *out)
{
    size_t together = lanes->by_feature ? lanes->width : lanes->run;

    if (lanes->features == 0)
        return;
    for (size_t feature = 0; feature < lanes->features; feature++)
        out[feature] = SMD_NO_MOMENTS;
    for (size_t lane = 0; lane < lanes->count; lane++) {
        const smd_lane_group_t *group = &lanes->groups[lane / SMD_TILE_LANES];
        size_t i = lane % SMD_TILE_LANES, feature = lane / together % lanes->features;

        out[feature] = smd_moments_join(
            out[feature], (smd_moments_t){group->count[i], group->center[i], group->sum[i],
                                          group->squares[i], group->min[i], group->max[i]});
    }
}
