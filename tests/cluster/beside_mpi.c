/* Reads a shard between calls of MPI. The argument says who loads UCX: "mpi" or "shmds". */
#include "sample.h"

#include <mpi.h>
#include <stdlib.h>
#include <string.h>

#define WORDS (1 << 18) /* enough for MPI to register its buffers */

static void sum_with_mpi(void)
{
    int *mine = allocate(WORDS * sizeof *mine), *sums = allocate(WORDS * sizeof *sums), size;

    mine[WORDS - 1] = 1;
    CHECK(MPI_Comm_size(MPI_COMM_WORLD, &size) == MPI_SUCCESS);
    CHECK(MPI_Allreduce(mine, sums, WORDS, MPI_INT, MPI_SUM, MPI_COMM_WORLD) == MPI_SUCCESS);
    CHECK(sums[0] == 0 && sums[WORDS - 1] == size);
    free(sums);
    free(mine);
}

int main(int argc, char **argv)
{
    bool is_mpi_first = argc > 1 && strcmp(argv[1], "mpi") == 0;
    shmds_dataset_t *dataset;
    shmds_group_t *group;

    CHECK(!is_mpi_first || MPI_Init(NULL, NULL) == MPI_SUCCESS);
    OK(shmds_group_join(NULL, &group));
    OK(sample_create(group, "sample", 500, &dataset));
    shmds_group_release(group);
    OK(sample_read_random(dataset, 4096, REMOTE_ROWS, 200, 0));
    CHECK(is_mpi_first || MPI_Init(NULL, NULL) == MPI_SUCCESS);
    for (uint64_t round = 1; round < 4; round++) {
        sum_with_mpi();
        OK(sample_read_random(dataset, 4096, REMOTE_ROWS, 200, round));
    }
    CHECK(MPI_Finalize() == MPI_SUCCESS);
    OK(sample_read_random(dataset, 4096, REMOTE_ROWS, 200, 4));
    shmds_release(dataset);
    return EXIT_SUCCESS;
}
