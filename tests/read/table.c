#include "read/table.h"

#include "base/error.h"
#include "support/support.h"

#include <math.h>

enum {
    LONGEST = 150,
    MOST_ROWS = 40000
};

/* Static, so that an injected failure never strikes the test itself. */
static struct {
    uint8_t bytes[MOST_ROWS * LONGEST + 1], mask[MOST_ROWS + 1];
    uint64_t rows[MOST_ROWS], index[MOST_ROWS + 1];
    int8_t codes[MOST_ROWS];
    float levels[MOST_ROWS];
} own;

static bool is_missing(uint64_t row)
{
    return row % 7 == 3;
}

/* Rows repeat after LONGEST, and some are empty without being missing. */
static size_t text_of(uint64_t row, uint8_t *out)
{
    size_t length = is_missing(row) ? 0 : row * 37 % LONGEST;

    for (size_t i = 0; i < length; i++)
        out[i] = (uint8_t)('a' + (length + i) % 26);
    if (length >= 2) {
        out[length - 2] = 0xc3;
        out[length - 1] = 0xa9;
    }
    return length;
}

shmds_status_t table_create(shmds_range_t part, shmds_create_options_t options,
                            shmds_dataset_t **out)
{
    const shmds_categories_t labels = {
        sizeof labels, true, "utf8", 3, "lowmidhigh", (uint64_t[]){0, 3, 6, 10}};
    const uint8_t *mask = NULL;

    own.index[0] = 0;
    for (uint64_t i = 0, row = part.first; i < part.count; i++, row++) {
        own.index[i + 1] = own.index[i] + text_of(row, own.bytes + own.index[i]);
        own.mask[i] = is_missing(row) ? 255 : 0;
        own.codes[i] = (int8_t)(is_missing(row) ? -1 : (int)(row % 3));
        own.levels[i] = (float)row;
        mask = is_missing(row) ? own.mask : mask;
    }
    const shmds_column_spec_t columns[] = {
        {sizeof *columns, "text", "utf8", .data = own.bytes, .mask = mask, .offsets = own.index},
        {sizeof *columns, "blob", "binary", .data = own.bytes, .offsets = own.index},
        {sizeof *columns, "kind", "int8", .data = own.codes, .mask = mask, .categories = &labels},
        {sizeof *columns, "level", "float32", .data = own.levels, .mask = mask,
         .missing_as_nan = true}};
    options.struct_size = sizeof options;
    options.attrs = TABLE_ATTRS;
    SMD_TRY(shmds_create(NULL, part.count, columns, 4, &options, out));
    CHILD_CHECK(strcmp(shmds_attrs(*out), TABLE_ATTRS) == 0);
    return SHMDS_OK;
}

static void check_strings(const uint64_t *rows, size_t count, bool masked, const uint8_t *bytes,
                          shmds_extent_t extent, const shmds_gather_options_t *options)
{
    uint64_t at = 0;

    for (size_t i = 0; i < count; i++) {
        uint8_t text[LONGEST];
        size_t length = text_of(rows[i], text);
        bool missing = masked && is_missing(rows[i]);

        if (missing && options->fill != NULL)
            memcpy(text, options->fill, length = strlen(options->fill));
        CHILD_CHECK(memcmp(bytes + at, text, length) == 0);
        CHILD_CHECK(options->mask == NULL || options->mask[i] == missing);
        for (size_t j = length; j < extent.width; j++)
            CHILD_CHECK(bytes[at + j] == '.');
        at += options->pad != NULL ? extent.width : length;
        CHILD_CHECK(options->pad != NULL ? options->lengths[i] == length
                                         : options->offsets[i + 1] == at);
    }
    CHILD_CHECK(extent.size == at && extent.elements == count);
}

shmds_status_t table_check_gather(shmds_dataset_t *dataset, size_t count, uint64_t *seed)
{
    static const char *const fills[] = {NULL, NULL, "", "(missing)"};
    shmds_gather_options_t options = {sizeof options, .fill = fills[next_random(seed) % 4],
                                      .threads = next_random(seed) % 3};
    bool masked = next_random(seed) % 4 > 0;
    const char *column = masked ? "text" : "blob";
    shmds_pending_t *pending;
    shmds_extent_t extent;

    if (options.fill == NULL || next_random(seed) % 2 == 0)
        options.mask = own.mask;
    options.pad = next_random(seed) % 3 == 0 ? "." : NULL;
    *(options.pad != NULL ? &options.lengths : &options.offsets) = own.index;
    options.lengths_size = options.offsets_size = (count + 1) * sizeof *own.index;
    options.mask_size = count;
    for (size_t i = 0; i < count; i++)
        own.rows[i] = next_random(seed) % shmds_row_count(dataset);
    SMD_TRY(shmds_gather_size(dataset, column, own.rows, count, &options, &extent));
    memset(own.bytes, 9, extent.size + 1);
    memset(own.mask, 9, count + 1);
    if (next_random(seed) % 4 > 0) {
        SMD_TRY(shmds_gather(dataset, column, own.rows, count, own.bytes, extent.size, &options));
    } else {
        SMD_TRY(shmds_gather_start(dataset, column, own.rows, count, own.bytes, extent.size,
                                   &options, &pending));
        SMD_TRY(shmds_gather_wait(pending));
    }
    check_strings(own.rows, count, masked, own.bytes, extent, &options);
    CHILD_CHECK(own.bytes[extent.size] == 9 && own.mask[count] == 9);
    return SHMDS_OK;
}

static void check_batch(const shmds_batch_t *batch)
{
    const shmds_batch_data_t *text = batch->columns[0], *kind = batch->columns[2];
    const float *levels = batch->columns[3]->data;
    const shmds_categories_t *labels = kind->column->categories;

    check_strings(batch->rows, batch->count, true, text->data, text->extent,
                  &(shmds_gather_options_t){.mask = text->mask, .offsets = text->offsets});
    CHILD_CHECK(text->mask != NULL && text->column->type == SHMDS_UTF8);
    CHILD_CHECK(labels->ordered && labels->count == 3 && labels->offsets[3] == 10);
    CHILD_CHECK(memcmp(labels->data, "lowmidhigh", 10) == 0);
    for (size_t i = 0; i < batch->count; i++) {
        uint64_t row = batch->rows[i];

        CHILD_CHECK(((uint8_t *)kind->data)[i] == (is_missing(row) ? 0 : row % 3));
        CHILD_CHECK(is_missing(row) ? isnan(levels[i]) : levels[i] == (float)row);
    }
}

shmds_status_t table_check_batches(shmds_dataset_t *dataset, size_t batch_size)
{
    shmds_batches_options_t options = {sizeof options, .prefetch = 2};
    shmds_batches_t *batches;
    const shmds_batch_t *batch;
    shmds_rows_t *all;
    uint64_t seen = 0;

    SMD_TRY(shmds_rows_all(dataset, &all));
    shmds_status_t status = shmds_batches(dataset, all, batch_size, NULL, 0, &options, &batches);
    shmds_rows_release(all);
    SMD_TRY(status);
    while ((status = shmds_batches_next(batches, &batch)) == SHMDS_OK && batch != NULL) {
        check_batch(batch);
        seen += batch->count;
    }
    shmds_batches_release(batches);
    CHILD_CHECK(status != SHMDS_OK || seen == shmds_row_count(dataset));
    return status;
}

shmds_status_t table_check_selections(shmds_dataset_t *dataset)
{
    uint64_t rows = shmds_row_count(dataset);
    shmds_values_t by_text = {sizeof by_text, dataset, "text", .data = NULL};
    shmds_values_t by_number = {sizeof by_number, .data = own.index, "uint64", rows};
    shmds_fold_options_t options = {sizeof options, .seed = 5, .groups = &by_text};
    shmds_rows_t *all, *complete, *got, *wanted;

    for (uint64_t row = 0; row < rows; row++)
        own.index[row] = row % LONGEST;
    SMD_TRY(shmds_rows_all(dataset, &all));
    SMD_TRY(shmds_rows_complete(all, dataset, (const char *[]){"text"}, 1, NULL, &complete));
    CHILD_CHECK(shmds_rows_count(complete) == rows - (rows + 3) / 7);
    CHILD_CHECK(shmds_rows_fold(all, 0, 3, &options, NULL, &got) == SHMDS_E_INVALID);
    CHILD_CHECK(strstr(shmds_last_error(), "at row 3;") != NULL);
    SMD_TRY(shmds_rows_fold(complete, 0, 3, &options, NULL, &got));
    options.groups = &by_number;
    SMD_TRY(shmds_rows_fold(complete, 0, 3, &options, NULL, &wanted));
    uint64_t count = shmds_rows_count(wanted);
    CHILD_CHECK(count > 0 && shmds_rows_count(got) == count);
    SMD_TRY(shmds_rows_at(got, 0, count, own.rows));
    SMD_TRY(shmds_rows_at(wanted, 0, count, own.index));
    CHILD_CHECK(memcmp(own.rows, own.index, count * sizeof *own.rows) == 0);
    shmds_rows_release(wanted);
    shmds_rows_release(got);
    shmds_rows_release(complete);
    shmds_rows_release(all);
    return SHMDS_OK;
}
