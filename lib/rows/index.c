#include "rows/index.h"

#include "rows/labels.h"
#include "rows/step.h"

#include <math.h>

enum {
    FEW = 128
};

shmds_status_t smd_index_new(smd_index_t **out)
{
    smd_index_t *index = calloc(1, sizeof *index);

    if (index == NULL)
        return smd_fail_memory("the index of a bootstrap");
    atomic_init(&index->references, 1);
    *out = index;
    return SHMDS_OK;
}

smd_index_t *smd_index_retain(smd_index_t *index)
{
    if (index != NULL)
        atomic_fetch_add_explicit(&index->references, 1, memory_order_relaxed);
    return index;
}

void smd_index_release(smd_index_t *index)
{
    if (index == NULL || atomic_fetch_sub(&index->references, 1) != 1)
        return;
    free(index->starts);
    free(index->positions.bytes);
    free(index->sums);
    free(index);
}

static uint64_t position_of(const smd_index_t *index, uint64_t slot)
{
    return index->strata == 1 ? slot : smd_numbers_get(&index->positions, slot);
}

static shmds_status_t lay_out(smd_index_t *index, const smd_labels_t *labels, uint64_t count)
{
    index->strata = smd_max(labels->count, 1);
    index->starts = calloc(index->strata + 1, sizeof *index->starts);
    if (index->starts == NULL)
        return smd_fail_memory("the index of a bootstrap");
    for (uint64_t stratum = 1; stratum < labels->count; stratum++)
        index->starts[stratum] = labels->starts[stratum];
    index->starts[index->strata] = count;
    return index->strata == 1 ? SHMDS_OK : smd_labels_sort(labels, &index->positions);
}

/* Leaves each slot's weight, still a double, in `sums`. */
static shmds_status_t read_weights(smd_index_t *index, const smd_labels_t *labels,
                                   const shmds_rows_t *rows, const smd_bag_plan_t *plan)
{
    uint64_t *placed = calloc(index->strata, sizeof *placed), weights[SMD_ROWS_BLOCK];
    smd_scan_t scan;

    index->sums = calloc(rows->count, sizeof *index->sums);
    if (placed == NULL || index->sums == NULL) {
        free(placed);
        return smd_fail_memory("a bootstrap's weights, at 8 bytes a row");
    }
    smd_scan_start(&scan, rows, plan->progress);
    while (smd_scan_feed(&scan, plan->weights, weights)) {
        for (size_t i = 0; i < scan.count; i++) {
            uint64_t stratum = labels->count ? smd_numbers_get(&labels->at, scan.first + i) : 0;

            index->sums[index->starts[stratum] + placed[stratum]++] = weights[i];
        }
    }
    free(placed);
    return scan.status;
}

static double as_double(uint64_t bits)
{
    double value;

    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Turns a stratum's weights into running sums of integers, scaled by a power of two that keeps
 * the total within 64 bits. Scaling so is exact, and no rounding mode can change the result. */
static bool accumulate(uint64_t *weights, uint64_t count)
{
    uint64_t largest = 0, sum = 0;
    int exponent;

    for (uint64_t i = 0; i < count; i++)
        largest = smd_max(largest, weights[i]); /* such doubles are ordered like their bits */
    frexp(as_double(largest), &exponent);
    int scale = __builtin_clzll(count) - exponent;
    for (uint64_t i = 0; i < count; i++) {
        sum += (uint64_t)ldexp(as_double(weights[i]), scale);
        weights[i] = sum;
    }
    return sum > 0;
}

static shmds_status_t accumulate_strata(smd_index_t *index, const shmds_rows_t *rows)
{
    for (uint64_t stratum = 0; stratum < index->strata; stratum++) {
        uint64_t first = index->starts[stratum], count = index->starts[stratum + 1] - first;

        if (accumulate(index->sums + first, count))
            continue;
        if (index->strata == 1)
            return smd_fail(SHMDS_E_INVALID,
                            "all %" PRIu64 " weights are zero; at least one must be positive",
                            count);
        return smd_fail(SHMDS_E_INVALID,
                        "all %" PRIu64 " weights in the stratum of row %" PRIu64
                        " are zero; make one positive, or filter that stratum out",
                        count, smd_rows_one(rows, position_of(index, first)));
    }
    return SHMDS_OK;
}

static shmds_status_t fill(smd_index_t *index, smd_labels_t *labels, const shmds_rows_t *rows,
                           const smd_bag_plan_t *plan)
{
    if (plan->strata != NULL)
        SMD_TRY(smd_labels_read(labels, rows, plan->strata, plan->progress));
    SMD_TRY(lay_out(index, labels, rows->count));
    if (plan->weights == NULL)
        return SHMDS_OK;
    SMD_TRY(read_weights(index, labels, rows, plan));
    return accumulate_strata(index, rows);
}

shmds_status_t smd_index_build(const shmds_rows_t *rows, const smd_bag_plan_t *plan,
                               smd_index_t **out)
{
    smd_labels_t labels = {0};
    smd_index_t *index;

    SMD_TRY(smd_index_new(&index));
    shmds_status_t status = fill(index, &labels, rows, plan);
    smd_labels_free(&labels);
    if (status == SHMDS_OK)
        *out = index;
    else
        smd_index_release(index);
    return status;
}

/* A search for the first slot whose sum exceeds `target`, among `count` from `first`. */
typedef struct {
    uint64_t first, count, target;
} search_t;

/* All searches advance together, so that their cache misses overlap. */
static void search_together(const uint64_t *sums, search_t *searches, size_t count)
{
    for (bool more = true; more;) {
        more = false;
        for (search_t *search = searches; search < searches + count; search++) {
            uint64_t half = search->count / 2;
            bool beyond = half > 0 && sums[search->first + half - 1] <= search->target;

            search->first += half * beyond;
            search->count -= half;
            __builtin_prefetch(&sums[search->first + (search->count - 1) / 2]);
            more |= search->count > 1;
        }
    }
}

static void draw_few(const smd_index_t *index, const uint64_t *slots, uint64_t *words, size_t count)
{
    search_t searches[FEW];

    for (size_t i = 0; i < count; i++) {
        const uint64_t *start =
            &index->starts[smd_last_at_most(index->starts, index->strata, slots[i])];
        uint64_t size = start[1] - start[0];

        if (index->sums != NULL)
            searches[i] = (search_t){*start, size, smd_below(words[i], index->sums[start[1] - 1])};
        else
            searches[i].first = *start + smd_below(words[i], size);
    }
    if (index->sums != NULL)
        search_together(index->sums, searches, count);
    for (size_t i = 0; i < count; i++)
        words[i] = position_of(index, searches[i].first);
}

void smd_index_draw(const smd_index_t *index, const uint64_t *slots, uint64_t *words, size_t count)
{
    for (size_t done = 0; done < count; done += FEW)
        draw_few(index, slots + done, words + done, smd_min(count - done, FEW));
}
