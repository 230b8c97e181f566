#include "rows/bag_table_build.h"

#include "rows/iter.h"
#include "rows/labels.h"
#include "rows/rows.h"
#include "rows/step.h"

#include <math.h>

static shmds_status_t lay_out(smd_bag_table_t *table, const smd_labels_t *labels, uint64_t count)
{
    table->strata = smd_max(labels->count, 1);
    table->starts = calloc(table->strata + 1, sizeof *table->starts);
    if (table->starts == NULL)
        return smd_fail_memory("the table of a bootstrap");
    for (uint64_t stratum = 1; stratum < labels->count; stratum++)
        table->starts[stratum] = labels->starts[stratum];
    table->starts[table->strata] = count;
    return table->strata == 1 ? SHMDS_OK : smd_labels_sort(labels, &table->positions);
}

/* Leaves each slot's weight, still a double, in `sums`. */
static shmds_status_t read_weights(smd_bag_table_t *table, const smd_labels_t *labels,
                                   const shmds_rows_t *rows, const smd_bag_params_t *params)
{
    uint64_t *placed = calloc(table->strata, sizeof *placed), weights[SMD_ROWS_BLOCK];
    smd_rows_iter_t iter;

    table->sums = calloc(rows->count, sizeof *table->sums);
    if (placed == NULL || table->sums == NULL) {
        free(placed);
        return smd_fail_memory("a bootstrap's weights, at 8 bytes a row");
    }
    smd_rows_iter_start(&iter, rows, params->progress);
    while (smd_rows_iter_look_up(&iter, params->weights, weights)) {
        for (size_t i = 0; i < iter.count; i++) {
            uint64_t stratum = labels->count ? smd_numbers_get(&labels->at, iter.first + i) : 0;

            table->sums[table->starts[stratum] + placed[stratum]++] = weights[i];
        }
    }
    free(placed);
    return iter.status;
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

static shmds_status_t accumulate_strata(smd_bag_table_t *table, const shmds_rows_t *rows)
{
    for (uint64_t stratum = 0; stratum < table->strata; stratum++) {
        uint64_t first = table->starts[stratum], count = table->starts[stratum + 1] - first;

        if (accumulate(table->sums + first, count))
            continue;
        if (table->strata == 1)
            return smd_fail(SHMDS_E_INVALID,
                            "all %" PRIu64 " weights are zero; at least one must be positive",
                            count);
        return smd_fail(SHMDS_E_INVALID,
                        "all %" PRIu64 " weights in the stratum of row %" PRIu64
                        " are zero; make one positive, or filter that stratum out",
                        count, smd_rows_one(rows, smd_bag_table_position(table, first)));
    }
    return SHMDS_OK;
}

static shmds_status_t fill(smd_bag_table_t *table, smd_labels_t *labels, const shmds_rows_t *rows,
                           const smd_bag_params_t *params)
{
    if (params->strata != NULL)
        SMD_TRY(smd_labels_read(labels, rows, params->strata, params->progress));
    SMD_TRY(lay_out(table, labels, rows->count));
    if (params->weights == NULL)
        return SHMDS_OK;
    SMD_TRY(read_weights(table, labels, rows, params));
    return accumulate_strata(table, rows);
}

shmds_status_t smd_bag_table_build(const shmds_rows_t *rows, const smd_bag_params_t *params,
                                   smd_bag_table_t **out)
{
    smd_labels_t labels = {0};
    smd_bag_table_t *table;

    SMD_TRY(smd_bag_table_new(&table));
    shmds_status_t status = fill(table, &labels, rows, params);
    smd_labels_free(&labels);
    if (status == SHMDS_OK)
        *out = table;
    else
        smd_bag_table_release(table);
    return status;
}
