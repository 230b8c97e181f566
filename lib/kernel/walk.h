/* The walk over runs that every kernel shares, and the copies specialised by size.
 *
 * The includer defines TARGET, the attribute that names its instruction set. All of this is
 * inlined into callers that pass constants, which is what makes one loop for each case. */
#ifndef SMD_KERNEL_WALK_H
#define SMD_KERNEL_WALK_H

#include "kernel/kernel.h"

#include <string.h>

#define INLINE static inline __attribute__((always_inline)) TARGET

enum {
    LINE = 64,
    RUNS_AHEAD = 32,    /* about as many misses as a core keeps in flight */
    BYTES_AHEAD = 4096, /* but no more than this, or early lines are evicted unused */
    LONGEST_HINT = 512  /* of one run; the hardware's own prefetcher takes over from there */
};

/* Moves one run of `size` source bytes. */
typedef void (*move_fn)(uint8_t *out, const uint8_t *from, size_t size, const void *context);

INLINE void prefetch_run(const smd_runs_t *runs, size_t i, size_t size)
{
    uint64_t place = runs->index[i] - runs->range.first;

    if (place >= runs->range.count)
        return;
    const uint8_t *from = runs->base + place * runs->stride;
    size_t hinted = size < LONGEST_HINT ? size : LONGEST_HINT;
    for (size_t at = 0; at < hinted; at += LINE)
        __builtin_prefetch(from + at);
    /* A run that does not start on a line can reach one line further. */
    if ((size & (size - 1)) != 0 || runs->stride != size)
        __builtin_prefetch(from + hinted - 1);
}

INLINE void walk(const smd_runs_t *given, size_t size, size_t slot, move_fn move,
                 const void *context)
{
    const smd_runs_t runs = *given; /* a copy, which the stores below cannot alias */
    size_t ahead = size * RUNS_AHEAD <= BYTES_AHEAD ? RUNS_AHEAD : BYTES_AHEAD / size + 1;

    for (size_t i = 1; i < ahead && i < runs.count; i++)
        prefetch_run(&runs, i, size);
    for (size_t i = 0; i < runs.count; i++) {
        uint64_t place = runs.index[i] - runs.range.first;

        if (i + ahead < runs.count)
            prefetch_run(&runs, i + ahead, size);
        if (place < runs.range.count)
            move(runs.out + i * slot, runs.base + place * runs.stride, size, context);
    }
}

INLINE void copy_whole(uint8_t *out, const uint8_t *from, size_t size, const void *context)
{
    (void)context;
    memcpy(out, from, size);
}

/* Pieces of a constant size; the last overlaps its neighbour rather than leave a tail. */
INLINE void copy_pieces(uint8_t *out, const uint8_t *from, size_t size, const void *context)
{
    size_t piece = *(const size_t *)context;

    for (size_t at = 0; at + piece < size; at += piece)
        memcpy(out + at, from + at, piece);
    memcpy(out + size - piece, from + size - piece, piece);
}

/* Runs of at least `piece` bytes. */
INLINE void copy_by(const smd_runs_t *runs, size_t piece)
{
    if (runs->size == piece)
        walk(runs, piece, piece, copy_whole, NULL);
    else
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
