/* The loops of the x86 kernels, written once for any width of vector.
 *
 * The includer defines LANES, the types floats_t, words_t and halves_t with that many lanes of
 * float, uint32_t and uint16_t, and these functions of them:
 *
 *   load_floats     from any type that convert() below lists
 *   scale_bytes     two vectors from uint8, times a float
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
    PAGE = 4096,
    ALIASING_REACH = 2 * LINE,
    STREAM_ALIGNMENT = 16, /* all that malloc and numpy promise */
    SHORTEST_STREAM = 512  /* shorter rows measured slower streamed than stored */
};

typedef int32_t flags_t __attribute__((vector_size(VECTOR)));

INLINE void copy_line(uint8_t *out, const uint8_t *from, bool stream)
{
    words_t words[LINE / VECTOR];

#pragma GCC unroll 2
    for (size_t i = 0; i < LINE / VECTOR; i++)
        memcpy(&words[i], from + i * VECTOR, VECTOR);
#pragma GCC unroll 2
    for (size_t i = 0; i < LINE / VECTOR; i++) {
        if (stream)
            stream_aligned(out + i * VECTOR, words[i]);
        else
            memcpy(out + i * VECTOR, &words[i], VECTOR);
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

INLINE void copy_rolling(run_t run, const void *context)
{
    (void)context;
#pragma GCC unroll 4
    for (size_t at = 0; at + LINE < run.size; at += LINE) {
        roll(run, at);
        prefetch_result(run.out + at, LINE);
        copy_line(run.out + at, run.from + at, false);
    }
    roll(run, run.size - LINE - 1);
    copy_line(run.out + run.size - LINE, run.from + run.size - LINE, false);
}

INLINE void stream_piece(uint8_t *out, const uint8_t *from)
{
    _mm_stream_si128((void *)out, _mm_loadu_si128((const void *)from));
}

/* A load waits for any unfinished store to the same place in another page. So if the slot starts
 * just past its source in the page, as one from malloc does, the lines go last to first. */
INLINE void stream_lines(run_t run, const void *context)
{
    size_t first = -(uintptr_t)run.out % LINE, length = (run.size - first) / LINE * LINE;
    bool backwards = ((uintptr_t)run.out - (uintptr_t)run.from) % PAGE < ALIASING_REACH;

    (void)context;
    for (size_t at = 0; at < first; at += STREAM_ALIGNMENT)
        stream_piece(run.out + at, run.from + at);
    for (size_t done = 0; done < length; done += LINE) {
        size_t at = first + (backwards ? length - LINE - done : done);

        roll(run, done);
        copy_line(run.out + at, run.from + at, true);
    }
    roll(run, run.size - LINE - 1);
    for (size_t at = first + length; at < run.size; at += STREAM_ALIGNMENT)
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
        walk_rolling(runs, runs->size, stream_lines, NULL);
        _mm_sfence();
    } else if (runs->size > LONGEST_HINT) {
        walk_rolling(runs, runs->size, copy_rolling, NULL);
    } else if (!copy_exactly(runs, LINE, copy_lines) && !copy_exactly(runs, 2 * LINE, copy_lines) &&
               !copy_exactly(runs, 4 * LINE, copy_lines)) {
        walk_copying(runs, runs->size, copy_lines, NULL);
    }
}

/* A gather checks its row numbers before it copies. No memory is fetched meanwhile, so a plain loop
 * would add a tenth to the time of short rows. */
static TARGET bool all_below(const uint64_t *numbers, size_t count, uint64_t limit, uint64_t *kept)
{
    typedef uint64_t numbers_t __attribute__((vector_size(VECTOR)));
    const size_t lanes = VECTOR / sizeof *numbers;
    numbers_t next, outside = {0};
    size_t at = 0;

    for (; at + lanes <= count; at += lanes) {
        memcpy(&next, numbers + at, VECTOR);
        if (kept != NULL)
            memcpy(kept + at, &next, VECTOR);
        outside |= (numbers_t)(next >= limit);
    }
    bool are_below = smd_kernel_portable.all_below(numbers + at, count - at, limit,
                                                   kept != NULL ? kept + at : NULL);
    for (size_t lane = 0; lane < lanes; lane++)
        are_below &= outside[lane] == 0;
    return are_below;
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

/* Finishes the scaled elements `at` to `at + LANES - 1`. */
INLINE void store_vector(uint8_t *out, size_t at, floats_t values, const job_t *job)
{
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

INLINE void convert_pair(run_t run, size_t at, const job_t *job)
{
    const uint8_t *from = run.from + at * job->from_size;
    floats_t pair[2];

    if (job->from == SHMDS_UINT8) {
        scale_bytes(pair, from, job->scale);
    } else {
        pair[0] = load_floats(job->from, from) * job->scale;
        pair[1] = load_floats(job->from, from + LANES * job->from_size) * job->scale;
    }
    store_vector(run.out, at, pair[0], job);
    store_vector(run.out, at + LANES, pair[1], job);
}

INLINE void convert_vector(run_t run, size_t at, const job_t *job)
{
    floats_t values = load_floats(job->from, run.from + at * job->from_size);

    store_vector(run.out, at, values * job->scale, job);
}

/* The last vector overlaps its neighbour rather than leave a tail. */
INLINE void convert_short(run_t run, const void *context)
{
    const job_t *job = context;
    size_t last = run.size / job->from_size - LANES;

    for (size_t at = 0; at < last; at += LANES)
        convert_vector(run, at, job);
    convert_vector(run, last, job);
}

INLINE void convert_rolling(run_t run, const void *context)
{
    const job_t *job = context;
    size_t count = run.size / job->from_size, at = 0;
    size_t step = smd_max(LINE / job->from_size, 2 * LANES);

    for (; at + step <= count; at += step) {
#pragma GCC unroll 4
        for (size_t line = 0; line < step * job->from_size; line += LINE)
            roll(run, at * job->from_size + line);
#pragma GCC unroll 4
        for (size_t lane = 0; lane < step; lane += 2 * LANES)
            convert_pair(run, at + lane, job);
        if (!job->stream)
            prefetch_result(run.out + at * job->to_size, step * job->to_size);
    }
    roll(run, run.size - LINE - 1);
    for (; at < count; at += LANES)
        convert_vector(run, smd_min(at, count - LANES), job);
}

/* Adding 0 changes only -0, which a byte times a positive scale never is. */
INLINE bool is_offset_idle(const job_t *job)
{
    return job->from == SHMDS_UINT8 && job->offset == 0 && job->scale >= FLT_MIN;
}

INLINE void convert_runs(const smd_runs_t *runs, size_t slot, const job_t *job)
{
    if (runs->size > LINE)
        walk_rolling(runs, slot, convert_rolling, job);
    else
        walk(runs, runs->size, slot, false, convert_short, job);
}

/* Each walk below makes a loop for each pair of types, and adds seconds to the build. */
INLINE void convert_to(const smd_runs_t *runs, job_t job, shmds_type_t to, size_t to_size)
{
    size_t slot = runs->size / job.from_size * to_size;

    job.to = to;
    job.to_size = to_size;
    if (can_stream(runs, LANES * job.from_size)) {
        job.stream = true;
        convert_runs(runs, slot, &job);
        _mm_sfence();
    } else if (to == SHMDS_FLOAT32 && is_offset_idle(&job)) {
        job.skips_offset = true;
        convert_runs(runs, slot, &job);
    } else {
        convert_runs(runs, slot, &job);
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
