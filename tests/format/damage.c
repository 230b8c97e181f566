#include "base/checked.h"
#include "base/system.h"
#include "format/encoding.h"
#include "support/datasets.h"
#include "support/support.h"

#include <fcntl.h>
#include <unistd.h>

SHMDS_SUITE(damage);

/* A persistent dataset without holders, and a descriptor to spoil it with. */
static int stored_segment(void)
{
    shmds_create_options_t options = {.struct_size = sizeof options, .lifetime = SHMDS_PERSISTENT};
    shmds_dataset_t *dataset;

    assert_ok(counting_create("train", 1000, 1, &options, &dataset));
    shmds_release(dataset);
    return open(segment_path("train"), O_RDWR);
}

static void assert_refused_and_kept(int fd, const char *cause)
{
    shmds_dataset_t *dataset;

    close(fd);
    assert_fails(shmds_open("other", NULL, &dataset), SHMDS_E_NOT_FOUND, "other");
    assert_fails(shmds_open("train", NULL, &dataset), SHMDS_E_FORMAT, cause);
    cr_assert_not_null(strstr(shmds_last_error(), "\"train\""));
    bool is_sound = strstr(shmds_last_error(), "upgrade shmds") != NULL;
    cr_assert_eq(strstr(shmds_last_error(), "--remove train --namespace default") == NULL,
                 is_sound);
    assert_fails(counting_create("train", 1, 0, NULL, &dataset), SHMDS_E_EXISTS, "train");
    assert_ok(shmds_remove("train", NULL));
    cr_assert_eq(segment_file_count(), 0);
}

Test(damage, a_damaged_or_newer_segment_is_refused_by_name_and_kept)
{
    static const struct {
        size_t offset;
        const char *cause;
    } cases[] = {{0, "magic"},
                 {offsetof(smd_header_t, version), "upgrade shmds"},
                 {offsetof(smd_header_t, features), "upgrade shmds"},
                 {offsetof(smd_header_t, lifetime), "header"},
                 {offsetof(smd_header_t, directory_size) + 4, "directory"},
                 {sizeof(smd_header_t), "checksum"}};

    for (size_t i = 0; i < SMD_COUNT(cases); i++) {
        int fd = stored_segment();
        cr_assert(smd_write_at(fd, "\3", 1, cases[i].offset));
        assert_refused_and_kept(fd, cases[i].cause);
    }
}

Test(damage, a_truncated_segment_is_refused_and_raises_no_signal)
{
    for (off_t size = 0; size < 12000; size = size * 3 + 40) {
        int fd = stored_segment();
        cr_assert_eq(ftruncate(fd, size), 0);
        assert_refused_and_kept(fd, "damaged");
    }
}

static void assert_inside(const smd_directory_t *directory, uint64_t file_size)
{
    cr_assert_leq(directory->data_end, file_size);
    for (size_t i = 0; i < directory->column_count; i++) {
        const smd_column_entry_t *column = &directory->columns[i];
        for (int part = 0; part < SMD_PART_COUNT; part++)
            cr_assert(smd_within(smd_directory_offset(directory, directory->mirrors.count - 1,
                                                      column, (smd_part_t)part),
                                 column->parts[part].size, directory->data_end));
    }
}

Test(damage, a_directory_with_random_faults_is_refused_or_stays_inside_the_file)
{
    const shmds_column_spec_t columns[] = {
        {.name = "x", .dtype = "float32", .ndim = 2, .shape = (uint64_t[]){3, 4}, .masked = true},
        {.name = "text", .dtype = "uint8", .ragged = true, .entries = 900}};
    smd_plan_t plan = {.rows = 100,
                       .resident = {20, 50},
                       .layout = SHMDS_SHARD,
                       .mirrors = {.count = 2},
                       .key = "key:v1",
                       .columns = columns,
                       .column_count = 2};
    uint64_t words[128], random = 1, accepted = 0;
    smd_directory_t *directory, *decoded;

    assert_ok(smd_directory_plan(&plan, &directory));
    for (int round = 0; round < 20000; round++) {
        size_t size = smd_directory_encode(directory, (uint8_t *)words);
        for (int faults = round % 3; faults > 0; faults--)
            words[next_random(&random) % (size / 8)] =
                next_random(&random) >> next_random(&random) % 64;
        size -= round % 7 == 6 ? next_random(&random) % size : 0;
        shmds_status_t status =
            smd_directory_decode((uint8_t *)words, size, directory->data_end, &decoded);
        cr_assert(status == SHMDS_OK || (status == SHMDS_E_FORMAT && round > 0));
        if (status != SHMDS_OK)
            continue;
        assert_inside(decoded, directory->data_end);
        smd_directory_free(decoded);
        accepted++;
    }
    cr_assert(accepted > 1000 && accepted < 19000);
    smd_directory_free(directory);
}
