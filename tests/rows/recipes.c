#include "rows/recipe.h"
#include "rows/rows.h"
#include "rows/shorthand.h"

ROWS_SUITE(recipes);

/* Has every kind of step. */
static shmds_rows_t *long_chain(void)
{
    shmds_values_t *values = ARRAY("uint8", 12, "\1\2\0\1\2\3\1\2\0\1\2\3");
    shmds_rows_t *rows = MAKE(shmds_rows_slice, sequence(12), 11, 11, -1);

    rows = MAKE(shmds_rows_where, fold_of(rows, 1, 5, NULL).train, values, NULL);
    rows = MAKE(shmds_rows_take, rows, LIST(4, 0, 2, 5, 1));
    rows = MAKE(shmds_rows_bootstrap, rows, 300, 1,
                BAG(.size = 9, .stratify = values, .weights = values));
    return MAKE(shmds_rows_shuffle, rows, 7, 2);
}

/* Users' files hold such bytes: never change them. */
static const char saved[] = "shmdsrow"
                            "\x01"
                            "\x00\x0c"
                            "\x01\x0b\x0b\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"
                            "\x02\x09\x00\x03\x05"
                            "\x04\x08\x7f\x01\x00\x00\x00\x00\x00\x00"
                            "\x03\x05\x04\x00\x02\x05\x01"
                            "\x06\x09\xac\x02\x01\x01\x03\x02\x01\x02\x00\x01\x02\x03\x04\x01"
                            "\x00\x00\x00\x00\x00\x00\x00\x30\x00\x00\x00\x00\x00\x00\x00\x60"
                            "\x00\x00\x00\x00\x00\x00\x00\x40"
                            "\x00\x00\x00\x00\x00\x00\x00\x20\x00\x00\x00\x00\x00\x00\x00\x40"
                            "\x05\x09\x07\x02\x01"
                            "\xc5\xb6\x83\x64";

enum {
    SIZE = sizeof saved - 1
};

static void reseal(uint8_t *recipe, size_t size)
{
    uint32_t checksum = smd_recipe_checksum(recipe, size - 4);

    for (size_t i = 0; i < 4; i++)
        recipe[size - 4 + i] = (uint8_t)(checksum >> 8 * i);
}

Test(recipes, the_format_never_changes)
{
    uint8_t recipe[SIZE];

    cr_assert(same(MAKE(shmds_rows_restore, saved, SIZE), long_chain()));
    cr_assert_eq(shmds_rows_recipe_size(long_chain()), SIZE);
    assert_ok(shmds_rows_save(long_chain(), recipe, SIZE));
    cr_assert(memcmp(recipe, saved, SIZE) == 0);
    assert_fails(shmds_rows_save(long_chain(), recipe, SIZE - 1), SHMDS_E_INVALID, "recipe takes");
}

Test(recipes, a_bag_takes_a_few_bytes_and_a_filter_a_bit_for_each_row)
{
    shmds_rows_t *bag = MAKE(shmds_rows_bootstrap, sequence(10000000000), 7, 3, NULL);
    shmds_rows_t *filter = MAKE(shmds_rows_among, sequence(80000), LIST(5, 79999), NULL);

    cr_assert_lt(shmds_rows_recipe_size(bag), 32);
    cr_assert_lt(shmds_rows_recipe_size(filter), 10032);
}

Test(recipes, any_cut_or_changed_byte_is_noticed)
{
    uint8_t recipe[SIZE];

    for (size_t i = 0; i < SIZE; i++) {
        memcpy(recipe, saved, SIZE);
        assert_fails(shmds_rows_restore(recipe, i, &making), SHMDS_E_FORMAT, "not a whole recipe");
        recipe[i] ^= 1;
        assert_fails(shmds_rows_restore(recipe, SIZE, &making), SHMDS_E_FORMAT,
                     "not a whole recipe");
    }
}

Test(recipes, a_newer_format_asks_for_an_upgrade)
{
    uint8_t recipe[SIZE];

    memcpy(recipe, saved, SIZE);
    recipe[SMD_RECIPE_MAGIC_SIZE]++;
    reseal(recipe, SIZE);
    assert_fails(shmds_rows_restore(recipe, SIZE, &making), SHMDS_E_FORMAT, "upgrade");
}

static bool stays_in_its_bounds(const shmds_rows_t *rows)
{
    shmds_range_t bounds = smd_rows_bounds(rows);

    for (uint64_t i = 0; i < smd_min(shmds_rows_count(rows), 100); i++)
        if (smd_rows_one(rows, i) - bounds.first >= bounds.count)
            return false;
    return smd_within(bounds.first, bounds.count, shmds_rows_dataset_count(rows));
}

Test(recipes, nonsense_with_a_right_checksum_is_refused_or_names_only_rows_that_exist)
{
    const size_t head = SMD_RECIPE_MAGIC_SIZE + 1;
    uint64_t state = 11, accepted = 0, wrong = 0, rounds = 100000;
    uint8_t recipe[SIZE];

    for (uint64_t round = 0; round < rounds; round++) {
        size_t size = round % 2 ? SIZE : head + 4 + next_random(&state) % (SIZE - head - 4);
        shmds_rows_t *rows = NULL;

        memcpy(recipe, saved, SIZE);
        for (uint64_t change = 0; change <= round % 3; change++) {
            size_t at = head + next_random(&state) % (size - head);

            memset(recipe + at, (int)(next_random(&state) % (round % 5 ? 14 : 256)),
                   round % 7 ? 1 : smd_min(8, size - at));
        }
        reseal(recipe, size);
        shmds_status_t status = shmds_rows_restore(recipe, size, &rows);
        accepted += status == SHMDS_OK;
        wrong += status == SHMDS_OK ? !stays_in_its_bounds(rows) : status != SHMDS_E_FORMAT;
        shmds_rows_release(rows);
    }
    cr_assert_eq(wrong, 0);
    cr_assert(accepted > rounds / 100 && accepted < rounds / 2);
}
