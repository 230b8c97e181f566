/* remote ROW_SIZE: makes a shard on two ranks. Rank 0 then measures once for each line of its
 * input. Both hold the shard until their input ends. */
#include "remote.h"

#include <shmds.h>

static shmds_dataset_t *make_shard(shmds_group_t *group, size_t row_size)
{
    uint64_t words = row_size / 8, *values = malloc(SHARD_SIZE);
    shmds_column_spec_t column = {.struct_size = sizeof column,
                                  .name = "x",
                                  .dtype = "uint64",
                                  .ndim = 1,
                                  .shape = &words,
                                  .data = values};
    shmds_create_options_t options = {
        .struct_size = sizeof options, .group = group, .layout = SHMDS_SHARD};
    shmds_dataset_t *dataset;

    require(values != NULL, "out of memory");
    fill_shard(values);
    check(shmds_create("remote", SHARD_SIZE / row_size, &column, 1, &options, &dataset));
    free(values);
    return dataset;
}

static void gather(void *dataset, size_t row_size, uint64_t *rows, void *out)
{
    static uint64_t remote_rows[BATCH];
    uint64_t first = SHARD_SIZE / row_size;

    for (size_t i = 0; i < BATCH; i++)
        remote_rows[i] = first + rows[i];
    check(shmds_gather(dataset, "x", remote_rows, BATCH, out, BATCH * row_size, NULL));
}

int main(int argc, char **argv)
{
    shmds_group_t *group;
    char line[8];

    require(argc == 2, "usage: remote ROW_SIZE");
    size_t row_size = strtoul(argv[1], NULL, 10);
    check(shmds_group_join(NULL, &group));
    shmds_dataset_t *dataset = make_shard(group, row_size);
    shmds_group_release(group);
    while (fgets(line, sizeof line, stdin) != NULL)
        measure(gather, dataset, row_size, BATCH);
    shmds_release(dataset);
    return EXIT_SUCCESS;
}
