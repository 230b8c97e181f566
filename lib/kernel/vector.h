/* The loops of the x86 kernels, written once for any width of vector.
 *
 * The includer defines LANES, the types floats_t, words_t and halves_t with that many lanes of
 * float, uint32_t and uint16_t, and these functions of them:
 *
 *   load_floats     from any type that convert() below lists
 *   to_float16      floats_t to halves_t
 *   narrow          words_t below 65,536 to halves_t
 *   stream_words, stream_halves    non-temporal stores to a multiple of STREAM_ALIGNMENT */
#ifndef SMD_KERNEL_VECTOR_H
#define SMD_KERNEL_VECTOR_H

#include "base/dtype.h"
#include "kernel/walk.h"

enum {
    VECTOR = sizeof(words_t),
    STREAM_ALIGNMENT = 16, /* all that malloc and numpy promise */
    LONGEST_INLINE = 1024  /* beyond this the C library's memcpy is as good */
};

typedef int32_t flags_t __attribute__((vector_size(VECTOR)));

/* Slots must be whole vectors: an overlapping store would reopen a line that has gone out. */
INLINE bool can_stream(const smd_runs_t *runs, size_t vector)
{
    return runs->stream && runs->size % vector == 0 && (uintptr_t)runs->out % STREAM_ALIGNMENT == 0;
}

INLINE void copy_vector(uint8_t *out, const uint8_t *from, bool stream)
{
    words_t words;

    memcpy(&words, from, sizeof words);
    if (stream)
        stream_words(out, words);
    else
        memcpy(out, &words, sizeof words);
}

INLINE void copy_vectors(uint8_t *out, const uint8_t *from, size_t size, const void *context)
{
    bool stream = *(const bool *)context;

    for (size_t at = 0; at + VECTOR < size; at += VECTOR)
        copy_vector(out + at, from + at, stream);
    copy_vector(out + size - VECTOR, from + size - VECTOR, stream);
}

static TARGET void copy(const smd_runs_t *runs)
{
    if (runs->size < LINE) {
        copy_short(runs);
    } else if (can_stream(runs, VECTOR)) {
        walk(runs, runs->size, runs->size, copy_vectors, &(bool){true});
        _mm_sfence();
    } else if (runs->size <= LONGEST_INLINE) {
        walk(runs, runs->size, runs->size, copy_vectors, &(bool){false});
    } else {
        walk(runs, runs->size, runs->size, copy_whole, NULL);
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
    float scale, offset;
} job_t;

/* Elements `at` to `at + LANES - 1`. */
INLINE void convert_vector(uint8_t *out, const uint8_t *from, size_t at, const job_t *job)
{
    floats_t products = load_floats(job->from, from + at * job->from_size) * job->scale;
    floats_t values = products + job->offset;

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

INLINE void convert_vectors(uint8_t *out, const uint8_t *from, size_t size, const void *context)
{
    const job_t *job = context;
    size_t last = size / job->from_size - LANES;

    for (size_t at = 0; at < last; at += LANES)
        convert_vector(out, from, at, job);
    convert_vector(out, from, last, job);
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
