#include "sample.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define LONGEST_ROW 4 /* of "ragged" */

void fail(const char *condition, const char *file, int line)
{
    fflush(stdout);
    fprintf(stderr, "%s:%d: not so: %s (last error: %s)\n", file, line, condition,
            shmds_last_error());
    _exit(EXIT_FAILURE);
}

void *allocate(size_t size)
{
    void *bytes = calloc(1, size + 1);

    CHECK(bytes != NULL);
    return bytes;
}

double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

uint64_t sample_word(size_t size, uint64_t row, uint64_t index)
{
    return (row << 24) + (size << 10) + index;
}

static uint64_t length_of(uint64_t row)
{
    return row % (LONGEST_ROW + 1);
}

static bool is_missing(uint64_t row)
{
    return row % 3 == 0;
}

const char *sample_column(size_t size)
{
    return size == 32 ? "32" : size == 256 ? "256" : "4096";
}

static void fill(size_t size, shmds_range_t range, uint64_t *values)
{
    for (uint64_t row = range.first; row < range.first + range.count; row++)
        for (size_t i = 0; i < size / 8; i++)
            *values++ = sample_word(size, row, i);
}

static shmds_column_spec_t spec_of(const char *name, const uint64_t *width)
{
    return (shmds_column_spec_t){.struct_size = sizeof(shmds_column_spec_t),
                                 .name = name,
                                 .dtype = "uint64",
                                 .ndim = width != NULL,
                                 .shape = width};
}

static shmds_column_spec_t plain_column(const uint64_t *width, shmds_range_t range)
{
    shmds_column_spec_t spec = spec_of(sample_column(*width * 8), width);
    uint64_t *values = allocate(range.count * *width * 8);

    fill(*width * 8, range, values);
    spec.data = values;
    return spec;
}

static shmds_column_spec_t masked_column(shmds_range_t range)
{
    shmds_column_spec_t spec = spec_of("masked", NULL);
    uint64_t *values = allocate(range.count * 8);
    uint8_t *mask = allocate(range.count);

    fill(8, range, values);
    for (uint64_t i = 0; i < range.count; i++)
        mask[i] = is_missing(range.first + i);
    spec.data = values;
    spec.mask = mask;
    return spec;
}

static shmds_column_spec_t ragged_column(shmds_range_t range)
{
    shmds_column_spec_t spec = spec_of("ragged", NULL);
    uint64_t *values = allocate(range.count * LONGEST_ROW * 8);
    uint64_t *offsets = allocate((range.count + 1) * 8);

    for (uint64_t i = 0; i < range.count; i++) {
        offsets[i + 1] = offsets[i] + length_of(range.first + i);
        for (uint64_t entry = offsets[i]; entry < offsets[i + 1]; entry++)
            values[entry] = sample_word(0, range.first + i, entry - offsets[i]);
    }
    spec.data = values;
    spec.offsets = offsets;
    return spec;
}

static shmds_create_options_t options_for(shmds_group_t *group)
{
    return (shmds_create_options_t){.struct_size = sizeof(shmds_create_options_t),
                                    .group = group,
                                    .layout = group != NULL ? SHMDS_SHARD : SHMDS_SINGLE};
}

shmds_status_t sample_create(shmds_group_t *group, const char *name, uint64_t rows_each,
                             shmds_dataset_t **out)
{
    static const uint64_t widths[] = {4, 32, 512};
    shmds_range_t mine = {shmds_group_rank(group) * rows_each, rows_each};
    shmds_column_spec_t columns[] = {plain_column(&widths[0], mine), plain_column(&widths[1], mine),
                                     plain_column(&widths[2], mine), masked_column(mine),
                                     ragged_column(mine)};
    size_t count = sizeof columns / sizeof *columns;
    shmds_create_options_t options = options_for(group);
    shmds_status_t status = shmds_create(name, rows_each, columns, count, &options, out);

    for (size_t i = 0; i < count; i++) {
        free((void *)columns[i].data);
        free((void *)columns[i].mask);
        free((void *)columns[i].offsets);
    }
    return status;
}

shmds_status_t sample_build(shmds_group_t *group, const char *name, uint64_t rows,
                            shmds_dataset_t **out)
{
    static const uint64_t width = 512;
    shmds_column_spec_t column = spec_of("4096", &width);
    shmds_create_options_t options = options_for(group);
    shmds_buffers_t buffers;
    shmds_draft_t *draft;
    shmds_status_t status = shmds_build(name, rows, &column, 1, &options, &draft);

    if (status != SHMDS_OK)
        return status;
    OK(shmds_draft_buffers(draft, "4096", &buffers));
    fill(4096, shmds_draft_range(draft), buffers.data);
    status = shmds_draft_seal(draft, out);
    shmds_draft_release(draft);
    return status;
}

uint64_t *sample_draw(const shmds_dataset_t *dataset, row_kind_t kind, size_t count, uint64_t seed)
{
    shmds_range_t local = shmds_local_range(dataset);
    uint64_t total = shmds_row_count(dataset), *rows = allocate(count * sizeof *rows);
    uint64_t first = kind == REMOTE_ROWS ? local.first + local.count : local.first;
    uint64_t choices = kind == ANY_ROWS     ? total
                       : kind == LOCAL_ROWS ? local.count
                                            : total - local.count;

    CHECK(choices > 0);
    for (size_t i = 0; i < count; i++) {
        seed = seed * 6364136223846793005u + 1442695040888963407u;
        rows[i] = (first + (seed >> 24) % choices) % total;
    }
    return rows;
}

void sample_verify(size_t size, const uint64_t *rows, size_t count, const uint64_t *values)
{
    for (size_t i = 0; i < count; i++)
        for (size_t index = 0; index < size / 8; index++, values++)
            CHECK(*values == sample_word(size, rows[i], index));
}

shmds_status_t sample_read(shmds_dataset_t *dataset, size_t size, const uint64_t *rows,
                           size_t count)
{
    uint64_t *values = allocate(count * size);
    shmds_status_t status =
        shmds_gather(dataset, sample_column(size), rows, count, values, count * size, NULL);

    if (status == SHMDS_OK)
        sample_verify(size, rows, count, values);
    free(values);
    return status;
}

shmds_status_t sample_read_random(shmds_dataset_t *dataset, size_t size, row_kind_t kind,
                                  size_t count, uint64_t seed)
{
    uint64_t *rows = sample_draw(dataset, kind, count, seed);
    shmds_status_t status = sample_read(dataset, size, rows, count);

    free(rows);
    return status;
}

void sample_read_masked(shmds_dataset_t *dataset, const uint64_t *rows, size_t count)
{
    uint64_t *values = allocate(count * 8);
    shmds_gather_options_t options = {
        .struct_size = sizeof options, .mask = allocate(count), .mask_size = count};

    OK(shmds_gather(dataset, "masked", rows, count, values, count * 8, &options));
    for (size_t i = 0; i < count; i++) {
        CHECK(options.mask[i] == is_missing(rows[i]));
        CHECK(values[i] == (is_missing(rows[i]) ? 0 : sample_word(8, rows[i], 0)));
    }
    free(options.mask);
    free(values);
}

void sample_read_ragged(shmds_dataset_t *dataset, const uint64_t *rows, size_t count)
{
    size_t size = count * LONGEST_ROW * 8, offsets_size = (count + 1) * 8;
    uint64_t *values = allocate(size), *offsets = allocate(offsets_size);
    shmds_gather_options_t options = {
        .struct_size = sizeof options, .offsets = offsets, .offsets_size = offsets_size};

    OK(shmds_gather(dataset, "ragged", rows, count, values, size, &options));
    for (size_t i = 0; i < count; i++) {
        CHECK(offsets[i + 1] - offsets[i] == length_of(rows[i]));
        for (uint64_t entry = 0; entry < length_of(rows[i]); entry++)
            CHECK(values[offsets[i] + entry] == sample_word(0, rows[i], entry));
    }
    free(offsets);
    free(values);
}

shmds_stats_t sample_stats(shmds_dataset_t *dataset)
{
    shmds_stats_t stats = {.struct_size = sizeof stats};

    OK(shmds_stats(dataset, &stats));
    return stats;
}
