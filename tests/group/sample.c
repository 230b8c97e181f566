#include "group/sample.h"

#include <stdlib.h>
#include <string.h>

enum {
    BLOCK = 256,
    LONGEST = 2004
};

static const uint64_t m_shape = 3;

static void *allocate(size_t size)
{
    void *memory = calloc(1, size + 1);

    if (memory == NULL)
        abort();
    return memory;
}

static void write_x(uint64_t row, uint64_t width, uint32_t *x)
{
    for (uint64_t j = 0; j < width; j++)
        x[j] = (uint32_t)(row * 2654435761u + j);
}

/* As a caller gives it, or as it must be stored. */
static void write_m(uint64_t row, bool stored, int16_t *m, uint8_t *mask)
{
    for (uint64_t j = 0; j < m_shape; j++) {
        bool missing = row >= 10 && (row + j) % 5 == 0;
        m[j] = (int16_t)(missing && stored ? 0 : row % 1000 + j + 1);
        mask[j] = !missing ? 0 : stored ? 1 : 7;
    }
}

static uint64_t length_of(uint64_t row)
{
    return row % 5 + (row < 500 ? LONGEST - 4 : 0);
}

static void write_r(uint64_t row, uint16_t *r)
{
    for (uint64_t j = 0; j < length_of(row); j++)
        r[j] = (uint16_t)(row + j);
}

static void write_plain(shmds_range_t rows, uint64_t width, uint32_t *x, int16_t *m, uint8_t *mask)
{
    for (uint64_t i = 0; i < rows.count; i++) {
        write_x(rows.first + i, width, x + i * width);
        write_m(rows.first + i, false, m + i * m_shape, mask + i * m_shape);
    }
}

void sample_describe(sample_t *sample, uint64_t width)
{
    size_t size = sizeof *sample->columns;

    *sample = (sample_t){width,
                         {{size, "x", "uint32", 1, .shape = &sample->width},
                          {size, "m", "int16", 1, &m_shape, .masked = true},
                          {size, "r", "uint16", .ragged = true}}};
}

void sample_make_part(sample_t *sample, shmds_range_t rows)
{
    uint32_t *x = allocate(rows.count * sample->width * sizeof *x);
    int16_t *m = allocate(rows.count * m_shape * sizeof *m);
    uint8_t *mask = allocate(rows.count * m_shape);
    uint64_t *offsets = allocate((rows.count + 1) * sizeof *offsets);

    write_plain(rows, sample->width, x, m, mask);
    for (uint64_t i = 0; i < rows.count; i++)
        offsets[i + 1] = offsets[i] + length_of(rows.first + i);
    uint16_t *r = allocate(offsets[rows.count] * sizeof *r);
    for (uint64_t i = 0; i < rows.count; i++)
        write_r(rows.first + i, r + offsets[i]);
    if (rows.first + rows.count <= 10) {
        free(mask);
        mask = NULL;
    }
    sample->columns[0].data = x;
    sample->columns[1].data = m;
    sample->columns[1].mask = mask;
    sample->columns[1].masked = mask != NULL;
    sample->columns[2].data = r;
    sample->columns[2].offsets = offsets;
}

void sample_free(sample_t *sample)
{
    for (int i = 0; i < SAMPLE_COLUMNS; i++) {
        free((void *)sample->columns[i].data);
        free((void *)sample->columns[i].mask);
        free((void *)sample->columns[i].offsets);
    }
}

shmds_status_t sample_fill(shmds_draft_t *draft, uint64_t width)
{
    shmds_buffers_t x, m;
    shmds_status_t status = shmds_draft_buffers(draft, "x", &x);

    if (status == SHMDS_OK)
        status = shmds_draft_buffers(draft, "m", &m);
    if (status == SHMDS_OK)
        write_plain(shmds_draft_range(draft), width, x.data, m.data, m.mask);
    return status;
}

void sample_describe_part(sample_t *sample, shmds_range_t rows)
{
    sample_describe(sample, sample->width);
    for (uint64_t i = 0; i < rows.count; i++)
        sample->columns[2].entries += length_of(rows.first + i);
}

shmds_status_t sample_fill_part(shmds_draft_t *draft, uint64_t width)
{
    shmds_range_t rows = shmds_draft_range(draft);
    shmds_buffers_t r;
    shmds_status_t status = shmds_draft_buffers(draft, "r", &r);

    if (status != SHMDS_OK)
        return status;
    r.offsets[0] = 0;
    for (uint64_t i = 0; i < rows.count; i++) {
        write_r(rows.first + i, (uint16_t *)r.data + r.offsets[i]);
        r.offsets[i + 1] = r.offsets[i] + length_of(rows.first + i);
    }
    return sample_fill(draft, width);
}

/* What one gather gave. */
typedef struct {
    uint64_t rows[BLOCK], offsets[BLOCK + 1];
    uint8_t mask[BLOCK * 3];
    uint8_t *values, *expected;
} block_t;

static bool is_right(const shmds_column_t *column, const block_t *block, size_t i)
{
    uint64_t row = block->rows[i];
    uint8_t mask[3];

    if (column->ragged) {
        write_r(row, (uint16_t *)block->expected);
        return block->offsets[i + 1] - block->offsets[i] == length_of(row) &&
               memcmp(block->values + block->offsets[i] * 2, block->expected, length_of(row) * 2) ==
                   0;
    }
    if (strcmp(column->name, "x") == 0) {
        write_x(row, column->row_elements, (uint32_t *)block->expected);
    } else {
        write_m(row, true, (int16_t *)block->expected, mask);
        if (memcmp(mask, block->mask + i * sizeof mask, sizeof mask) != 0)
            return false;
    }
    return memcmp(block->values + i * column->row_size, block->expected, column->row_size) == 0;
}

static shmds_status_t check_column(shmds_dataset_t *dataset, const shmds_column_t *column,
                                   uint64_t *wrong)
{
    size_t size = column->row_size * (column->ragged ? LONGEST : 1);
    block_t block = {.values = allocate(BLOCK * size), .expected = allocate(size)};
    shmds_gather_options_t options = {.struct_size = sizeof options};
    shmds_status_t status = SHMDS_OK;

    if (strcmp(column->name, "m") == 0) {
        options.mask = block.mask;
        options.mask_size = sizeof block.mask;
    } else if (column->ragged) {
        options.offsets = block.offsets;
        options.offsets_size = sizeof block.offsets;
    }
    for (uint64_t left = shmds_row_count(dataset); left > 0 && status == SHMDS_OK;) {
        size_t count = 0;
        while (count < BLOCK && left > 0)
            block.rows[count++] = --left;
        status = shmds_gather(dataset, column->name, block.rows, count, block.values, BLOCK * size,
                              &options);
        for (size_t i = 0; i < count && status == SHMDS_OK; i++)
            *wrong += !is_right(column, &block, i);
    }
    free(block.values);
    free(block.expected);
    return status;
}

shmds_status_t sample_check(shmds_dataset_t *dataset, uint64_t *wrong)
{
    shmds_status_t status = SHMDS_OK;

    *wrong = 0;
    for (size_t i = 0; i < shmds_column_count(dataset) && status == SHMDS_OK; i++)
        status = check_column(dataset, shmds_column_at(dataset, i), wrong);
    return status;
}
