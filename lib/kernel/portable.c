/* The kernel for any CPU, and the definition of what the others must give. */
#define TARGET

#include "base/dtype.h"
#include "base/half.h"
#include "kernel/strip_integers.h"

#include <math.h>

/* Elements may be unaligned in a caller's buffer, so they are read and written as bytes. */
#define LOAD(type, from)        (*(type *)memcpy(&(type){0}, from, sizeof(type)))
#define STORE(type, out, value) memcpy(out, &(type){value}, sizeof(type))

/* Exact, except for 64-bit integers. */
INLINE double load_double(shmds_type_t type, const uint8_t *from)
{
    switch (type) {
    case SHMDS_BOOL:
        return *from != 0;
    case SHMDS_INT8:
        return LOAD(int8_t, from);
    case SHMDS_INT16:
        return LOAD(int16_t, from);
    case SHMDS_INT32:
        return LOAD(int32_t, from);
    case SHMDS_INT64:
        return (double)LOAD(int64_t, from);
    case SHMDS_UINT8:
        return *from;
    case SHMDS_UINT16:
        return LOAD(uint16_t, from);
    case SHMDS_UINT32:
        return LOAD(uint32_t, from);
    case SHMDS_UINT64:
        return (double)LOAD(uint64_t, from);
    case SHMDS_FLOAT16:
        return smd_from_float16(LOAD(uint16_t, from));
    case SHMDS_BFLOAT16:
        return smd_from_bfloat16(LOAD(uint16_t, from));
    case SHMDS_FLOAT32:
        return LOAD(float, from);
    default:
        return LOAD(double, from);
    }
}

/* A 64-bit integer that went by way of double would be rounded twice. */
INLINE float load_float(shmds_type_t type, const uint8_t *from)
{
    if (type == SHMDS_INT64)
        return (float)LOAD(int64_t, from);
    if (type == SHMDS_UINT64)
        return (float)LOAD(uint64_t, from);
    return (float)load_double(type, from);
}

typedef struct {
    smd_conversion_t conversion;
    size_t from_size;
} job_t;

INLINE float convert_one(const smd_conversion_t *conversion, const uint8_t *from)
{
    float product = load_float(conversion->from, from) * (float)conversion->scale;

    return product + (float)conversion->offset;
}

INLINE void convert_run(run_t run, const void *context)
{
    const job_t job = *(const job_t *)context;
    const smd_conversion_t *how = &job.conversion;
    const uint8_t *from = run.from, *end = from + run.size;
    uint8_t *out = run.out;

    if (how->to == SHMDS_FLOAT32) {
        for (; from < end; from += job.from_size, out += sizeof(float))
            STORE(float, out, convert_one(how, from));
    } else if (how->to == SHMDS_FLOAT16) {
        for (; from < end; from += job.from_size, out += sizeof(uint16_t))
            STORE(uint16_t, out, smd_to_float16(convert_one(how, from)));
    } else if (how->to == SHMDS_BFLOAT16) {
        for (; from < end; from += job.from_size, out += sizeof(uint16_t))
            STORE(uint16_t, out, smd_to_bfloat16(convert_one(how, from)));
    } else {
        for (; from < end; from += job.from_size, out += sizeof(double)) {
            double product = load_double(how->from, from) * how->scale;

            STORE(double, out, product + how->offset);
        }
    }
}

INLINE void convert_from(const smd_runs_t *runs, const smd_conversion_t *conversion,
                         shmds_type_t from, size_t from_size)
{
    job_t job = {{from, conversion->to, conversion->scale, conversion->offset}, from_size};

    walk(runs, runs->size, runs->size / from_size * smd_type_size(conversion->to), false,
         convert_run, &job);
}

static void convert(const smd_runs_t *runs, const smd_conversion_t *conversion)
{
#define FROM(type, size)                                                                           \
    if (conversion->from == (type))                                                                \
    convert_from(runs, conversion, type, size)

    FROM(SHMDS_BOOL, 1);
    FROM(SHMDS_INT8, 1);
    FROM(SHMDS_INT16, 2);
    FROM(SHMDS_INT32, 4);
    FROM(SHMDS_INT64, 8);
    FROM(SHMDS_UINT8, 1);
    FROM(SHMDS_UINT16, 2);
    FROM(SHMDS_UINT32, 4);
    FROM(SHMDS_UINT64, 8);
    FROM(SHMDS_FLOAT16, 2);
    FROM(SHMDS_BFLOAT16, 2);
    FROM(SHMDS_FLOAT32, 4);
    FROM(SHMDS_FLOAT64, 8);
}

#define VALUE(type, values, i) LOAD(type, (values).at + (i) * (values).step)

INLINE double compute_double(const smd_strip_t *strip, double value, size_t i)
{
    value *= VALUE(double, strip->scale, i);
    value += VALUE(double, strip->offset, i);
    if (strip->nan.at != NULL && isnan(value))
        value = VALUE(double, strip->nan, i);
    return strip->mask != NULL && strip->mask[i] != 0 ? VALUE(double, strip->fill, i) : value;
}

INLINE float compute_float(const smd_strip_t *strip, float value, size_t i)
{
    value *= VALUE(float, strip->scale, i);
    value += VALUE(float, strip->offset, i);
    if (strip->nan.at != NULL && isnan(value))
        value = VALUE(float, strip->nan, i);
    return strip->mask != NULL && strip->mask[i] != 0 ? VALUE(float, strip->fill, i) : value;
}

static void compute(const smd_strip_t *given)
{
    const smd_strip_t strip = *given; /* a copy, which the stores below cannot alias */
    size_t from_size = smd_type_size(strip.from), to_size = smd_type_size(strip.to);

    for (size_t i = 0; i < strip.count; i++) {
        const uint8_t *from = strip.in + i * from_size;
        uint8_t *out = strip.out + i * to_size;

        __builtin_prefetch((const void *)(strip.later + i * from_size));
        if (strip.to == SHMDS_FLOAT64) {
            STORE(double, out, compute_double(&strip, load_double(strip.from, from), i));
            continue;
        }
        float value = compute_float(&strip, load_float(strip.from, from), i);
        if (strip.to == SHMDS_FLOAT32)
            STORE(float, out, value);
        else
            STORE(uint16_t, out,
                  (strip.to == SHMDS_FLOAT16 ? smd_to_float16(value) : smd_to_bfloat16(value)));
    }
}

static void copy(const smd_runs_t *runs)
{
    if (runs->size < LINE)
        copy_short(runs);
    else
        walk_copying(runs, runs->size, copy_whole, NULL);
}

static bool all_below(const uint64_t *numbers, size_t count, uint64_t limit, uint64_t *kept)
{
    if (kept != NULL && count > 0)
        numbers = memcpy(kept, numbers, count * sizeof *numbers);
    for (size_t i = 0; i < count; i++)
        if (numbers[i] >= limit)
            return false;
    return true;
}

const smd_kernel_t smd_kernel_portable = {"portable", copy, convert, all_below, compute, cast};
