/* How often a selection names each row, using no memory but the caller's.
 *
 * Counting is bound by cache misses, so it first tries one byte for each row, in the end of the
 * output, and then widens those from the front. Only if a byte overflows does it count again, in
 * integers as wide as the output's elements. */
#include "base/dtype.h"
#include "base/options.h"
#include "rows/step.h"
#include "rows/tally.h"

#ifdef __x86_64__
#include <emmintrin.h>
#endif

enum {
    PREFETCH_DISTANCE = 48,
    STREAMING_SIZE = 32 << 20 /* an output that would not stay in the cache anyway */
};

typedef struct {
    const shmds_rows_t *rows;
    shmds_range_t range;
    shmds_type_t type;
    uint64_t limit; /* the type holds every count up to this */
    smd_numbers_t out;
    const shmds_progress_t *progress;
} job_t;

static uint64_t exact_limit(shmds_type_t type)
{
    static const uint64_t limits[] = {
        [SHMDS_BOOL] = 1,
        [SHMDS_INT8] = INT8_MAX,
        [SHMDS_INT16] = INT16_MAX,
        [SHMDS_INT32] = INT32_MAX,
        [SHMDS_INT64] = INT64_MAX,
        [SHMDS_UINT8] = UINT8_MAX,
        [SHMDS_UINT16] = UINT16_MAX,
        [SHMDS_UINT32] = UINT32_MAX,
        [SHMDS_UINT64] = UINT64_MAX,
        [SHMDS_FLOAT16] = 1 << 11,
        [SHMDS_BFLOAT16] = 1 << 8,
        [SHMDS_FLOAT32] = 1 << 24,
        [SHMDS_FLOAT64] = UINT64_C(1) << 53,
    };

    return limits[type];
}

/* The bits of a count, which is within the limit, in the given type. */
static uint64_t encode(uint64_t count, shmds_type_t type)
{
    union {
        float value;
        uint32_t bits;
    } single = {(float)count};
    union {
        double value;
        uint64_t bits;
    } twice = {(double)count};

    switch (type) {
    case SHMDS_FLOAT16: /* 13 fewer bits of fraction, and an exponent biased by 15, not 127 */
        return count == 0 ? 0 : (single.bits >> 13) - ((127 - 15) << 10);
    case SHMDS_BFLOAT16:
        return single.bits >> 16;
    case SHMDS_FLOAT32:
        return single.bits;
    case SHMDS_FLOAT64:
        return twice.bits;
    default:
        return count;
    }
}

/* False if a count passes `limit`. */
static bool count_block(const uint64_t *rows, size_t count, shmds_range_t range, uint8_t limit,
                        uint8_t *restrict counts)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t at = rows[i] - range.first;
        uint64_t ahead = rows[smd_min(i + PREFETCH_DISTANCE, count - 1)] - range.first;

        __builtin_prefetch(&counts[ahead < range.count ? ahead : 0]);
        if (at < range.count && counts[at]++ == limit)
            return false;
    }
    return true;
}

static inline void widen_to(size_t width, const job_t *job, const uint8_t *counts,
                            const uint64_t *encoded)
{
    smd_numbers_t out = {.bytes = job->out.bytes, .width = width};

    for (uint64_t i = 0, count = job->range.count; i < count; i++)
        smd_numbers_set(&out, i, encoded[counts[i]]);
}

/* Writes past the cache, which spares reading the output first. False if it does not apply. */
static bool widen_streaming(const job_t *job, const uint8_t *counts, const uint64_t *encoded)
{
#ifdef __x86_64__
    if (job->out.width == 8 && job->range.count >= STREAMING_SIZE / 8 &&
        (uintptr_t)job->out.bytes % 8 == 0) {
        long long *out = (long long *)job->out.bytes;

        for (uint64_t i = 0, count = job->range.count; i < count; i++)
            _mm_stream_si64(&out[i], (long long)encoded[counts[i]]);
        _mm_sfence();
        return true;
    }
#else
    (void)job, (void)counts, (void)encoded;
#endif
    return false;
}

static void widen(const job_t *job, const uint8_t *counts)
{
    uint64_t encoded[UINT8_MAX + 1];

    for (size_t count = 0; count < SMD_COUNT(encoded); count++)
        encoded[count] = encode(count, job->type);
    if (job->out.width == 2)
        widen_to(2, job, counts, encoded);
    else if (job->out.width == 4)
        widen_to(4, job, counts, encoded);
    else if (job->out.width == 8 && !widen_streaming(job, counts, encoded))
        widen_to(8, job, counts, encoded);
}

static shmds_status_t count_in_bytes(const job_t *job, bool *fitted)
{
    uint8_t *counts = job->out.bytes + job->range.count * (job->out.width - 1);
    uint8_t limit = (uint8_t)smd_min(job->limit, UINT8_MAX);
    smd_scan_t scan;

    smd_scan_start(&scan, job->rows, job->progress);
    if (job->range.count == job->rows->dataset_count && limit >= SMD_TALLY_LIMIT)
        SMD_TRY(smd_tally(job->rows, job->progress, counts, &scan.first));
    if (scan.first == 0)
        memset(counts, 0, job->range.count);
    *fitted = true;
    while (*fitted && smd_scan_next(&scan))
        *fitted = count_block(scan.rows, scan.count, job->range, limit, counts);
    if (scan.status == SHMDS_OK && *fitted)
        widen(job, counts);
    return scan.status;
}

static shmds_status_t count_wide(const job_t *job, uint64_t row)
{
    uint64_t at = row - job->range.first;

    if (at >= job->range.count)
        return SHMDS_OK;
    uint64_t count = smd_numbers_get(&job->out, at);
    if (count == job->limit)
        return smd_fail(SHMDS_E_RANGE,
                        "the count of row %" PRIu64 " is over %" PRIu64
                        ", the most that %s holds exactly; count in a wider type",
                        row, job->limit, smd_type_name(job->type));
    smd_numbers_set(&job->out, at, count + 1);
    return SHMDS_OK;
}

static shmds_status_t count_in_elements(const job_t *job)
{
    smd_scan_t scan;

    memset(job->out.bytes, 0, job->range.count * job->out.width);
    for (smd_scan_start(&scan, job->rows, job->progress); smd_scan_next(&scan);)
        for (size_t i = 0; i < scan.count; i++)
            SMD_TRY(count_wide(job, scan.rows[i]));
    SMD_TRY(scan.status);
    for (uint64_t i = 0; i < job->range.count; i++)
        smd_numbers_set(&job->out, i, encode(smd_numbers_get(&job->out, i), job->type));
    return SHMDS_OK;
}

static shmds_status_t check_output(uint64_t count, shmds_type_t type, size_t out_size)
{
    if (!smd_type_is_number(type))
        return smd_fail(SHMDS_E_INVALID,
                        "counts need bool, an integer or a real floating-point type");
    if (out_size / smd_type_size(type) < count)
        return smd_fail(SHMDS_E_INVALID,
                        "the buffer has %zu bytes, too few for %" PRIu64 " counts of %zu bytes; "
                        "enlarge it, or count a range of rows",
                        out_size, count, smd_type_size(type));
    return SHMDS_OK;
}

shmds_status_t shmds_rows_counts(const shmds_rows_t *rows, const shmds_range_t *range,
                                 shmds_type_t type, void *out, size_t out_size,
                                 const shmds_rows_options_t *options)
{
    shmds_rows_options_t own;
    bool fitted;

    SMD_REQUIRE(rows);
    SMD_TRY(SMD_IMPORT(&own, options));
    shmds_range_t wanted = range != NULL ? *range : (shmds_range_t){0, rows->dataset_count};
    SMD_TRY(smd_rows_check_range(rows, wanted));
    SMD_TRY(check_output(wanted.count, type, out_size));
    if (wanted.count == 0)
        return SHMDS_OK;
    SMD_REQUIRE(out);
    job_t job = {.rows = rows,
                 .range = wanted,
                 .type = type,
                 .limit = exact_limit(type),
                 .out = {.bytes = out, .count = wanted.count, .width = smd_type_size(type)},
                 .progress = &own.progress};
    SMD_TRY(count_in_bytes(&job, &fitted));
    return fitted ? SHMDS_OK : count_in_elements(&job);
}
