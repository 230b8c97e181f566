/* The selections that take a dataset, a column or an array as an argument. */
#include "base/error.h"
#include "base/options.h"
#include "rows/bootstrap.h"
#include "rows/filter.h"
#include "rows/fold.h"
#include "select/values.h"

#include <math.h>
#include <stdlib.h>

shmds_status_t shmds_rows_where(shmds_rows_t *from, const shmds_values_t *keep,
                                const shmds_rows_options_t *options, shmds_rows_t **out)
{
    shmds_rows_options_t own;
    smd_value_reader_t flags;

    SMD_REQUIRE(from);
    SMD_REQUIRE(keep);
    SMD_REQUIRE(out);
    SMD_TRY(SMD_IMPORT(&own, options));
    shmds_status_t status =
        smd_values_open(&flags, keep, "keep", &smd_as_flags, from, &own.progress);
    if (status == SHMDS_OK)
        status = smd_rows_filter(from, &flags.lookup, &own.progress, out);
    smd_values_close(&flags);
    return status;
}

/* The columns in which something could be missing. */
typedef struct {
    smd_value_reader_t *columns;
    size_t count;
} nullable_columns_t;

static shmds_status_t look_up_complete(void *context, const uint64_t *rows, size_t count,
                                       uint64_t *out)
{
    const nullable_columns_t *nullable = context;
    uint64_t complete[SMD_ROWS_BLOCK];

    for (size_t i = 0; i < count; i++)
        out[i] = true;
    for (size_t column = 0; column < nullable->count; column++) {
        const smd_row_lookup_t *lookup = &nullable->columns[column].lookup;

        SMD_TRY(lookup->read(lookup->context, rows, count, complete));
        for (size_t i = 0; i < count; i++)
            out[i] &= complete[i];
    }
    return SHMDS_OK;
}

static shmds_status_t add_if_nullable(nullable_columns_t *nullable, shmds_dataset_t *dataset,
                                      const char *name, const shmds_rows_t *from,
                                      const shmds_progress_t *progress)
{
    const shmds_column_t *column;

    SMD_TRY(shmds_column(dataset, name, &column));
    if (!column->masked && !smd_type_can_be_missing(column->type))
        return SHMDS_OK;
    shmds_values_t source = {
        .struct_size = sizeof source, .dataset = dataset, .column = column->name};
    return smd_values_open(&nullable->columns[nullable->count++], &source, column->name,
                           &smd_as_completeness, from, progress);
}

static shmds_status_t keep_complete(shmds_rows_t *from, nullable_columns_t *nullable,
                                    const shmds_progress_t *progress, shmds_rows_t **out)
{
    if (nullable->count > 0)
        return smd_rows_filter(from, &(smd_row_lookup_t){look_up_complete, nullable}, progress,
                               out);
    *out = shmds_rows_retain(from);
    return SHMDS_OK;
}

shmds_status_t shmds_rows_complete(shmds_rows_t *from, shmds_dataset_t *dataset,
                                   const char *const *columns, size_t count,
                                   const shmds_rows_options_t *options, shmds_rows_t **out)
{
    shmds_status_t status = SHMDS_OK;
    shmds_rows_options_t own;

    SMD_REQUIRE(from);
    SMD_REQUIRE(dataset);
    SMD_REQUIRE(out);
    if (count > 0)
        SMD_REQUIRE(columns);
    SMD_TRY(SMD_IMPORT(&own, options));
    SMD_TRY(smd_values_check_count(from, "dataset", shmds_row_count(dataset)));
    size_t total = count > 0 ? count : shmds_column_count(dataset);
    nullable_columns_t nullable = {.columns = calloc(total + 1, sizeof *nullable.columns)};
    if (nullable.columns == NULL)
        return smd_fail_memory("a list of columns");
    for (size_t i = 0; i < total && status == SHMDS_OK; i++) {
        const char *name = count > 0 ? columns[i] : shmds_column_at(dataset, i)->name;

        status = add_if_nullable(&nullable, dataset, name, from, &own.progress);
    }
    if (status == SHMDS_OK)
        status = keep_complete(from, &nullable, &own.progress, out);
    for (size_t i = 0; i < nullable.count; i++)
        smd_values_close(&nullable.columns[i]);
    free(nullable.columns);
    return status;
}

shmds_status_t shmds_rows_local(shmds_rows_t *from, const shmds_dataset_t *dataset,
                                const shmds_rows_options_t *options, shmds_rows_t **out)
{
    SMD_REQUIRE(from);
    SMD_REQUIRE(dataset);
    SMD_REQUIRE(out);
    SMD_TRY(smd_values_check_count(from, "dataset", shmds_row_count(dataset)));
    return shmds_rows_within(from, shmds_local_range(dataset), options, out);
}

static shmds_status_t set_step(smd_value_reader_t *times, double step)
{
    bool whole = !smd_type_is_float(times->dtype.type);

    if (!(step > 0 && step < 0x1p64) || (whole && step != floor(step)))
        return smd_fail(SHMDS_E_INVALID,
                        "the step between times of type %s is %g; it must be a positive %s, in "
                        "their unit",
                        times->dtype.name, step, whole ? "whole number" : "number");
    times->time.step = step;
    return SHMDS_OK;
}

shmds_status_t shmds_rows_window_starts(shmds_rows_t *from, const shmds_values_t *time,
                                        uint64_t length, double step,
                                        const shmds_rows_options_t *options, shmds_rows_t **out)
{
    shmds_rows_options_t own;
    smd_value_reader_t times;

    SMD_REQUIRE(from);
    SMD_REQUIRE(time);
    SMD_REQUIRE(out);
    SMD_TRY(SMD_IMPORT(&own, options));
    shmds_status_t status =
        smd_values_open(&times, time, "time", &smd_as_times, from, &own.progress);
    if (status == SHMDS_OK)
        status = set_step(&times, step);
    if (status == SHMDS_OK)
        status = smd_rows_window_starts(from, &times.lookup, length, &own.progress, out);
    smd_values_close(&times);
    return status;
}

shmds_status_t shmds_rows_bootstrap(shmds_rows_t *from, uint64_t seed, uint64_t member,
                                    const shmds_bootstrap_options_t *options, shmds_rows_t **out)
{
    smd_value_reader_t strata = {0}, weights = {0};
    shmds_status_t status = SHMDS_OK;
    shmds_bootstrap_options_t own;

    SMD_REQUIRE(from);
    SMD_REQUIRE(out);
    SMD_TRY(SMD_IMPORT(&own, options));
    smd_bag_params_t params = {.seed = seed,
                               .member = member,
                               .size =
                                   own.has_size || own.size > 0 ? own.size : shmds_rows_count(from),
                               .block = own.block,
                               .strata = own.stratify != NULL ? &strata.lookup : NULL,
                               .weights = own.weights != NULL ? &weights.lookup : NULL,
                               .progress = &own.progress};
    if (own.stratify != NULL)
        status =
            smd_values_open(&strata, own.stratify, "stratify", &smd_as_labels, from, &own.progress);
    if (own.weights != NULL && status == SHMDS_OK)
        status =
            smd_values_open(&weights, own.weights, "weights", &smd_as_weights, from, &own.progress);
    if (status == SHMDS_OK)
        status = smd_rows_bootstrap(from, &params, out);
    smd_values_close(&strata);
    smd_values_close(&weights);
    return status;
}

shmds_status_t shmds_rows_fold(shmds_rows_t *from, uint64_t fold, uint64_t of,
                               const shmds_fold_options_t *options, shmds_rows_t **train,
                               shmds_rows_t **test)
{
    smd_value_reader_t strata = {0}, groups = {0};
    shmds_status_t status = SHMDS_OK;
    shmds_fold_options_t own;

    SMD_REQUIRE(from);
    SMD_TRY(SMD_IMPORT(&own, options));
    smd_fold_params_t params = {.fold = fold,
                                .of = of,
                                .seed = own.seed,
                                .shuffle = own.shuffle || own.seed != 0,
                                .strata = own.stratify != NULL ? &strata.lookup : NULL,
                                .groups = own.groups != NULL ? &groups.lookup : NULL,
                                .progress = &own.progress};
    if (own.stratify != NULL)
        status =
            smd_values_open(&strata, own.stratify, "stratify", &smd_as_labels, from, &own.progress);
    if (own.groups != NULL && status == SHMDS_OK)
        status =
            smd_values_open(&groups, own.groups, "groups", &smd_as_labels, from, &own.progress);
    if (status == SHMDS_OK)
        status = smd_rows_fold(from, &params, train, test);
    smd_values_close(&strata);
    smd_values_close(&groups);
    return status;
}
