/* Arguments that change during a call. The writer is another process, through shared memory, so
 * that the thread sanitizer does not report the race that these tests make on purpose. */
#include "rows/shorthand.h"
#include "support/datasets.h"

#include <stdatomic.h>

ROWS_SUITE(changing);

enum {
    ROUNDS = 3000,
    ENTRIES = 4096
};

typedef struct {
    volatile uint64_t *word;
    uint64_t values[2];
    _Atomic int *started;
} writer_t;

static int alternate(void *context)
{
    const writer_t *writer = context;

    atomic_store(writer->started, 1);
    for (unsigned i = 0; atomic_load(writer->started) == 1; i++)
        *writer->word = writer->values[i / 64 % 2];
    return 0;
}

/* Keeps changing a word of shared memory between its present value and another. */
static pid_t start_writer(void *word, uint64_t other)
{
    writer_t writer = {word, {*(uint64_t *)word, other}, shared_alloc(sizeof *writer.started)};
    pid_t child = child_start(alternate, &writer);

    cr_assert(await_count(writer.started, 1));
    return child;
}

Test(changing, take_never_gives_a_position_that_the_list_did_not_hold)
{
    uint64_t *list = shared_alloc(ENTRIES * sizeof *list);
    shmds_rows_t *all = sequence(200), *taken;
    pid_t writer = start_writer(list, 256 + 7); /* in one byte, this would pass for 7 */

    for (int round = 0; round < ROUNDS; round++) {
        shmds_status_t status = shmds_rows_take(all, list, ENTRIES, &taken);
        uint64_t row = 0;

        if (status == SHMDS_OK) {
            assert_ok(shmds_rows_at(taken, 0, 1, &row));
            shmds_rows_release(taken);
        }
        cr_assert(row == 0 && (status == SHMDS_OK || status == SHMDS_E_RANGE));
    }
    child_kill(writer);
}

Test(changing, among_either_keeps_a_listed_row_or_refuses_the_list)
{
    uint64_t *list = shared_alloc(ENTRIES * sizeof *list);
    shmds_rows_t *all = sequence(200), *listed;

    list[0] = 7;
    pid_t writer = start_writer(list, UINT64_C(1) << 50);
    for (int round = 0; round < ROUNDS; round++) {
        shmds_status_t status = shmds_rows_among(all, list, ENTRIES, NULL, &listed);

        if (status == SHMDS_E_RANGE)
            continue;
        assert_ok(status);
        cr_assert_eq(shmds_rows_count(listed), 2);
        shmds_rows_release(listed);
    }
    child_kill(writer);
}

Test(changing, restore_parses_the_bytes_whose_checksum_it_checked)
{
    uint64_t row;
    shmds_rows_t *zeros = MAKE(shmds_rows_take, sequence(100), zeroed(ENTRIES, 8), ENTRIES), *back;
    size_t size = shmds_rows_recipe_size(zeros), changed = 64;
    uint8_t *recipe = shared_alloc(size);

    assert_ok(shmds_rows_save(zeros, recipe, size));
    pid_t writer = start_writer(recipe + changed, UINT64_C(0x0707070707070707));
    for (int round = 0; round < ROUNDS; round++) {
        shmds_status_t status = shmds_rows_restore(recipe, size, &back);

        if (status == SHMDS_E_FORMAT)
            continue;
        assert_ok(status);
        for (size_t position = 0; position < changed; position += 8) {
            assert_ok(shmds_rows_at(back, position, 1, &row));
            cr_assert_eq(row, 0);
        }
        shmds_rows_release(back);
    }
    child_kill(writer);
}

Test(changing, outputs_are_never_read_back_as_indexes)
{
    uint64_t *out = shared_alloc(ENTRIES * sizeof *out);
    shmds_rows_t *zeros = MAKE(shmds_rows_take, sequence(ENTRIES), zeroed(ENTRIES, 8), ENTRIES);
    pid_t writer = start_writer(&out[ENTRIES - 1], UINT64_C(1) << 50);

    for (int round = 0; round < ROUNDS; round++) {
        assert_ok(shmds_rows_at(zeros, 0, ENTRIES, out));
        cr_assert_eq(out[ENTRIES - 2], 0);
        assert_ok(shmds_rows_counts(zeros, NULL, SHMDS_UINT64, out, ENTRIES * sizeof *out, NULL));
        cr_assert_eq(out[0], ENTRIES);
    }
    child_kill(writer);
}
