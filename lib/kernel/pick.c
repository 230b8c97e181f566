#include "kernel/pick.h"

#define TARGET
#include "kernel/walk.h"

/* Each element that is copied prefetches the same place at `later`. */
INLINE void pick_from_group(run_t group, const uint64_t *indices, size_t count, bool is_range)
{
    if (is_range && count * group.size >= LINE) {
        size_t first = indices[0] * group.size, size = count * group.size;

        for (size_t at = 0; at < smd_min(size, LONGEST_LATER); at += LINE)
            __builtin_prefetch((const void *)(group.later + first + at));
        memcpy(group.out, group.from + first, size);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        size_t at = indices[i] * group.size;

        __builtin_prefetch((const void *)(group.later + at));
        memcpy(group.out + i * group.size, group.from + at, group.size);
    }
}

INLINE void pick(uint8_t *out, const smd_runs_t *given, smd_features_t features, size_t size,
                 size_t first, size_t count)
{
    const smd_runs_t runs = *given; /* a copy, which the stores below cannot alias */
    size_t per_run = smd_picked_count(&runs, &features, size), group_size = features.extent * size;
    size_t lines = smd_min(per_run, (runs.size + LINE - 1) / LINE);
    size_t ahead = 1 + MOST_AHEAD / lines;
    bool is_long = lines > LONGEST_LATER / LINE;
    size_t at = first % per_run / features.count * group_size, feature = first % features.count;

    for (size_t i = first / per_run; count > 0; i++, at = 0) {
        const uint8_t *from = runs.base + (runs.index[i] - runs.range.first) * runs.stride;
        uintptr_t later = is_long ? (uintptr_t)from + ROLLING_AHEAD
                                  : address_of(&runs, smd_min(i + ahead, runs.count - 1));

        for (; at < runs.size && count > 0; at += group_size, feature = 0) {
            size_t taken = smd_min(features.count - feature, count);

            pick_from_group((run_t){out, from + at, size, later + at}, features.indices + feature,
                            taken, features.is_range);
            out += taken * size;
            count -= taken;
        }
    }
}

/* A constant size turns each memcpy into one move. */
void smd_pick(void *out, const smd_runs_t *runs, const smd_features_t *features, size_t size,
              size_t first, size_t count)
{
    if (size == 1)
        pick(out, runs, *features, 1, first, count);
    else if (size == 2)
        pick(out, runs, *features, 2, first, count);
    else if (size == 4)
        pick(out, runs, *features, 4, first, count);
    else if (size == 8)
        pick(out, runs, *features, 8, first, count);
    else
        pick(out, runs, *features, size, first, count);
}
