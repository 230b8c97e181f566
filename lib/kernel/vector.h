/* The loops of the x86 kernels, written once for any width of vector.
 *
 * The includer defines LANES, the types floats_t, words_t and halves_t with that many lanes of
 * float, uint32_t and uint16_t, and these functions of them:
 *
 *   load_floats     from any type that convert() below lists
 *   to_float16      floats_t to halves_t
 *   narrow          words_t below 65,536 to halves_t
 *   stream_words, stream_halves    non-temporal stores to a multiple of STREAM_ALIGNMENT
 *   stream_aligned  the same for words_t, to a multiple of its size */
#ifndef SMD_KERNEL_VECTOR_H
#define SMD_KERNEL_VECTOR_H

#include "base/dtype.h"
#include "kernel/walk.h"

#include <float.h>

enum {
    VECTOR = sizeof(words_t),
    STREAM_ALIGNMENT = 16, /* all that malloc and numpy promise */
    LONGEST_LATER = 4096,
    SHORTEST_STREAM = 512 /* shorter rows measured slower streamed than stored */
};

typedef int32_t flags_t __attribute__((vector_size(VECTOR)));

INLINE void copy_line(uint8_t *out, const uint8_t *from, bool stream)
{
#pragma GCC unroll 2
    for (size_t at = 0; at < LINE; at += VECTOR) {
        words_t words;

        memcpy(&words, from + at, VECTOR);
        if (stream)
            stream_aligned(out + at, words);
        else
            memcpy(out + at, &words, VECTOR);
    }
}

INLINE void copy_lines(run_t run, const void *context)
{
    (void)context;
#pragma GCC unroll 4
    for (size_t at = 0; at + LINE < run.size; at += LINE)
        copy_line(run.out + at, run.from + at, false);
    copy_line(run.out + run.size - LINE, run.from + run.size - LINE, false);
}

INLINE void stream_piece(uint8_t *out, const uint8_t *from)
{
    _mm_stream_si128((void *)out, _mm_loadu_si128((const void *)from));
}

INLINE void stream_lines(run_t run, const void *context)
{
    size_t at = 0;

    (void)context;
    for (; (uintptr_t)(run.out + at) % LINE != 0; at += STREAM_ALIGNMENT)
        stream_piece(run.out + at, run.from + at);
    for (; at + LINE <= run.size; at += LINE)
        copy_line(run.out + at, run.from + at, true);
    for (; at < run.size; at += STREAM_ALIGNMENT)
        stream_piece(run.out + at, run.from + at);
}

/* Slots must be whole units: an overlapping store would reopen a line that has gone out. */
INLINE bool can_stream(const smd_runs_t *runs, size_t unit)
{
    return runs->stream && runs->size % unit == 0 && (uintptr_t)runs->out % STREAM_ALIGNMENT == 0;
}

static TARGET void copy(const smd_runs_t *runs)
{
    if (runs->size < LINE) {
        copy_short(runs);
    } else if (runs->size >= SHORTEST_STREAM && can_stream(runs, STREAM_ALIGNMENT)) {
        walk(runs, runs->size, runs->size, stream_lines, NULL);
        _mm_sfence();
    } else if (!copy_exactly(runs, LINE, copy_lines) && !copy_exactly(runs, 2 * LINE, copy_lines) &&
               !copy_exactly(runs, 4 * LINE, copy_lines)) {
        walk(runs, runs->size, runs->size, copy_lines, NULL);
    }
}

/* As smd_to_bfloat16(). A NaN here is the result of arithmetic, so it is quiet already. */
INLINE halves_t to_bfloat16(floats_t values)
{
    words_t bits = (words_t)values;
    words_t is_nan = (words_t)((flags_t)(bits & 0x7fffffff) > 0x7f800000);

    return narrow((bits + ((0x7fff + (bits >> 16 & 1)) & ~is_nan)) >> 16);
}

typedef struct {
    shmds_type_t from, to;
    size_t from_size, to_size;
    bool stream;
    bool skips_offset;
    float scale, offset;
} job_t;

/* Elements `at` to `at + LANES - 1`. */
INLINE void convert_vector(uint8_t *out, const uint8_t *from, size_t at, const job_t *job)
{
    floats_t values = load_floats(job->from, from + at * job->from_size) * job->scale;

    if (!job->skips_offset)
        values += job->offset;
    out += at * job->to_size;
    if (job->to != SHMDS_FLOAT32) {
        halves_t halves = job->to == SHMDS_FLOAT16 ? to_float16(values) : to_bfloat16(values);

        if (job->stream)
            stream_halves(out, halves);
        else
            memcpy(out, &halves, sizeof halves);
    } else if (job->stream) {
        stream_words(out, (words_t)values);
    } else {
        memcpy(out, &values, sizeof values);
    }
}

/* Converting is too slow for the hardware to see a stream in a row of some lines, so each line
 * prefetches its like in a later run. A very long run would evict that before its turn. */
INLINE void convert_vectors(run_t run, const void *context)
{
    const job_t *job = context;
    size_t last = run.size / job->from_size - LANES, at = 0;
    size_t per_line = smd_max(LINE / job->from_size, LANES);
    uintptr_t later = run.size <= LONGEST_LATER ? run.later : (uintptr_t)run.from + BYTES_AHEAD;

    for (; at + per_line <= last; at += per_line) {
        __builtin_prefetch((const void *)(later + at * job->from_size + LINE));
#pragma GCC unroll 8
        for (size_t lane = 0; lane < per_line; lane += LANES)
            convert_vector(run.out, run.from, at + lane, job);
    }
    for (; at < last; at += LANES)
        convert_vector(run.out, run.from, at, job);
    convert_vector(run.out, run.from, last, job);
}

/* Adding 0 changes only -0, which an integer times a positive scale never is. */
INLINE bool is_offset_idle(const job_t *job)
{
    return !smd_type_is_float(job->from) && job->offset == 0 && job->scale >= FLT_MIN;
}

INLINE void convert_to(const smd_runs_t *runs, job_t job, shmds_type_t to, size_t to_size)
{
    size_t slot = runs->size / job.from_size * to_size;

    job.to = to;
    job.to_size = to_size;
    if (can_stream(runs, LANES * job.from_size)) {
        job.stream = true;
        walk(runs, runs->size, slot, convert_vectors, &job);
        _mm_sfence();
    } else if (to == SHMDS_FLOAT32 && is_offset_idle(&job)) {
        job.skips_offset = true;
        walk(runs, runs->size, slot, convert_vectors, &job);
    } else {
        walk(runs, runs->size, slot, convert_vectors, &job);
    }
}

INLINE bool convert_from(const smd_runs_t *runs, const smd_conversion_t *conversion,
                         shmds_type_t from, size_t from_size)
{
    job_t job = {.from = from,
                 .from_size = from_size,
                 .scale = (float)conversion->scale,
                 .offset = (float)conversion->offset};

    if (conversion->from != from || runs->size < LANES * from_size)
        return false;
    if (conversion->to == SHMDS_FLOAT32)
        convert_to(runs, job, SHMDS_FLOAT32, 4);
    else if (conversion->to == SHMDS_FLOAT16)
        convert_to(runs, job, SHMDS_FLOAT16, 2);
    else if (conversion->to == SHMDS_BFLOAT16)
        convert_to(runs, job, SHMDS_BFLOAT16, 2);
    else
        return false;
    return true;
}

/* Runs shorter than a vector, and types that training seldom converts, are left to `narrower`. */
INLINE void convert(const smd_runs_t *runs, const smd_conversion_t *how,
                    const smd_kernel_t *narrower)
{
    if (!convert_from(runs, how, SHMDS_UINT8, 1) && !convert_from(runs, how, SHMDS_INT8, 1) &&
        !convert_from(runs, how, SHMDS_UINT16, 2) && !convert_from(runs, how, SHMDS_INT16, 2) &&
        !convert_from(runs, how, SHMDS_FLOAT16, 2) && !convert_from(runs, how, SHMDS_BFLOAT16, 2) &&
        !convert_from(runs, how, SHMDS_INT32, 4) && !convert_from(runs, how, SHMDS_FLOAT32, 4) &&
        !convert_from(runs, how, SHMDS_FLOAT64, 8))
        narrower->convert(runs, how);
}

#endif
