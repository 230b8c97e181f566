/* The walk over runs that every kernel shares, and the copies specialised by size.
 *
 * The includer defines TARGET, the attribute that names its instruction set. All of this is
 * inlined into callers that pass constants, which is what makes one loop for each case. */
#ifndef SMD_KERNEL_WALK_H
#define SMD_KERNEL_WALK_H

#include "base/checked.h"
#include "kernel/kernel.h"

#include <string.h>

#define INLINE static inline __attribute__((always_inline)) TARGET

enum {
    LINE = 64,
    MOST_AHEAD = 24, /* runs: about as many misses as a core keeps in flight */
    LEAST_AHEAD = 4,
    WIDENED_AHEAD = 2,  /* a long run that is widened takes longer than a miss */
    BYTES_AHEAD = 2048, /* of the result, since stores compete for the same buffers */
    LONGEST_HINT = 256  /* of one run at once; a longer burst stalls the loop */
};

typedef struct {
    uint8_t *out;
    const uint8_t *from;
    size_t size;     /* in the source */
    uintptr_t later; /* a run that is soon to be moved, whose start has been prefetched */
} run_t;

typedef void (*move_fn)(run_t run, const void *context);

/* An index out of range makes a wild address, which is no pointer but does a prefetch no harm.
 * Every instruction saved here lets the core see further ahead. */
INLINE uintptr_t prefetch_run(const smd_runs_t *runs, size_t i, size_t size, bool straddles)
{
    uintptr_t from = (uintptr_t)runs->base + (runs->index[i] - runs->range.first) * runs->stride;

#pragma GCC unroll 4
    for (size_t at = 0; at < LONGEST_HINT; at += LINE)
        if (at == 0 || at < size)
            __builtin_prefetch((const void *)(from + at));
    if (straddles)
        __builtin_prefetch((const void *)(from + size - 1));
    return from;
}

INLINE void walk(const smd_runs_t *given, size_t size, size_t slot, move_fn move,
                 const void *context)
{
    const smd_runs_t runs = *given; /* a copy, which the stores below cannot alias */
    size_t ahead = slot > BYTES_AHEAD && slot > size
                       ? WIDENED_AHEAD
                       : smd_min(LEAST_AHEAD + BYTES_AHEAD / slot, MOST_AHEAD);
    /* Whether a run may end on one line more than its size suggests. */
    bool straddles = runs.stride != size || (size & (size - 1)) != 0;
    uintptr_t later = (uintptr_t)runs.base;

    for (size_t i = 1; i < ahead && i < runs.count; i++)
        prefetch_run(&runs, i, size, straddles);
    for (size_t i = 0; i < runs.count; i++) {
        uint64_t place = runs.index[i] - runs.range.first;

        if (i + ahead < runs.count)
            later = prefetch_run(&runs, i + ahead, size, straddles);
        if (place < runs.range.count)
            move((run_t){runs.out + i * slot, runs.base + place * runs.stride, size, later},
                 context);
    }
}

INLINE void copy_whole(run_t run, const void *context)
{
    (void)context;
    memcpy(run.out, run.from, run.size);
}

/* Pieces of a constant size; the last overlaps its neighbour rather than leave a tail. */
INLINE void copy_pieces(run_t run, const void *context)
{
    size_t piece = *(const size_t *)context, last = run.size - piece;

    for (size_t at = 0; at < last; at += piece)
        memcpy(run.out + at, run.from + at, piece);
    memcpy(run.out + last, run.from + last, piece);
}

/* If the runs are whole rows of just `size` bytes, copies them with a loop of their own. */
INLINE bool copy_exactly(const smd_runs_t *runs, size_t size, move_fn move)
{
    smd_runs_t known = *runs;

    if (runs->size != size || runs->stride != size)
        return false;
    known.stride = size;
    walk(&known, size, size, move, NULL);
    return true;
}

/* Runs of at least `piece` bytes. */
INLINE void copy_by(const smd_runs_t *runs, size_t piece)
{
    if (!copy_exactly(runs, piece, copy_whole))
        walk(runs, runs->size, runs->size, copy_pieces, &piece);
}

/* For runs of under a line, where a call to memcpy would cost more than the copy. */
INLINE void copy_short(const smd_runs_t *runs)
{
    if (runs->size >= 32)
        copy_by(runs, 32);
    else if (runs->size >= 16)
        copy_by(runs, 16);
    else if (runs->size >= 8)
        copy_by(runs, 8);
    else if (runs->size >= 4)
        copy_by(runs, 4);
    else if (runs->size >= 2)
        copy_by(runs, 2);
    else
        walk(runs, 1, 1, copy_whole, NULL);
}

#endif
