#include "rows/shorthand.h"

#include <stdlib.h>

enum {
    MOST = 4096
};

shmds_rows_t *making;

static shmds_rows_t *selections[MOST];
static void *buffers[MOST];
static size_t selection_count, buffer_count;

void rows_test_end(void)
{
    while (selection_count > 0)
        shmds_rows_release(selections[--selection_count]);
    while (buffer_count > 0)
        free(buffers[--buffer_count]);
    sandbox_leave();
}

shmds_rows_t *kept(shmds_rows_t *rows)
{
    cr_assert_lt(selection_count, MOST);
    return selections[selection_count++] = rows;
}

shmds_rows_t *made(shmds_status_t status, const char *call, const char *file, int line)
{
    assert_status(status, SHMDS_OK, "", call, file, line);
    return kept(making);
}

void *zeroed(size_t count, size_t size)
{
    cr_assert_lt(buffer_count, MOST);
    buffers[buffer_count] = calloc(count + 1, size);
    if (buffers[buffer_count] == NULL)
        abort();
    return buffers[buffer_count++];
}

shmds_rows_t *sequence(uint64_t count)
{
    return MAKE(shmds_rows_sequence, count);
}

const uint64_t *rows_of(const shmds_rows_t *rows)
{
    uint64_t *out = zeroed(shmds_rows_count(rows), sizeof *out);

    assert_ok(shmds_rows_at(rows, 0, shmds_rows_count(rows), out));
    return out;
}

const uint64_t *counts_of(const shmds_rows_t *rows)
{
    uint64_t count = shmds_rows_dataset_count(rows), *out = zeroed(count, sizeof *out);

    assert_ok(shmds_rows_counts(rows, NULL, SHMDS_UINT64, out, count * sizeof *out, NULL));
    return out;
}

bool names(const shmds_rows_t *rows, const uint64_t *wanted, size_t count)
{
    return shmds_rows_count(rows) == count &&
           memcmp(rows_of(rows), wanted, count * sizeof *wanted) == 0;
}

bool same(const shmds_rows_t *a, const shmds_rows_t *b)
{
    return names(a, rows_of(b), shmds_rows_count(b));
}

sides_t fold_of(shmds_rows_t *from, uint64_t fold, uint64_t of, const shmds_fold_options_t *options)
{
    sides_t sides;

    assert_ok(shmds_rows_fold(from, fold, of, options, &sides.train, &sides.test));
    return (sides_t){kept(sides.train), kept(sides.test)};
}
