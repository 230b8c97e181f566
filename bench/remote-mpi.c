/* remote-mpi ROW_SIZE: prints the time of a get for each row, then of one get for each batch. */
#include "remote.h"

#include <mpi.h>

#define OWNER    1
#define FEW_ROWS 128 /* one at a time, each row costs the same in a batch of any size */

static void get_each_row(void *context, size_t row_size, uint64_t *rows, void *out)
{
    MPI_Win window = *(MPI_Win *)context;

    for (size_t i = 0; i < FEW_ROWS; i++) {
        MPI_Win_lock(MPI_LOCK_SHARED, OWNER, 0, window);
        MPI_Get((char *)out + i * row_size, (int)row_size, MPI_BYTE, OWNER,
                (MPI_Aint)(rows[i] * row_size), (int)row_size, MPI_BYTE, window);
        MPI_Win_unlock(OWNER, window);
    }
}

/* Inside one long epoch, so that a batch costs no lock. */
static void get_indexed(void *context, size_t row_size, uint64_t *rows, void *out)
{
    static MPI_Aint offsets[BATCH];
    MPI_Win window = *(MPI_Win *)context;
    MPI_Datatype batch;

    for (size_t i = 0; i < BATCH; i++)
        offsets[i] = (MPI_Aint)(rows[i] * row_size);
    MPI_Type_create_hindexed_block(BATCH, (int)row_size, offsets, MPI_BYTE, &batch);
    MPI_Type_commit(&batch);
    MPI_Get(out, (int)(BATCH * row_size), MPI_BYTE, OWNER, 0, 1, batch, window);
    MPI_Win_flush_local(OWNER, window);
    MPI_Type_free(&batch);
}

int main(int argc, char **argv)
{
    uint64_t *words;
    MPI_Win window;
    int rank;

    require(argc == 2, "usage: remote-mpi ROW_SIZE");
    size_t row_size = strtoul(argv[1], NULL, 10);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Win_allocate(rank == OWNER ? SHARD_SIZE : 0, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &words,
                     &window);
    if (rank == OWNER)
        fill_shard(words);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank != OWNER) {
        measure(get_each_row, &window, row_size, FEW_ROWS);
        MPI_Win_lock_all(0, window);
        measure(get_indexed, &window, row_size, BATCH);
        MPI_Win_unlock_all(window);
    }
    MPI_Barrier(MPI_COMM_WORLD); /* in which the owner serves the gets */
    MPI_Win_free(&window);
    MPI_Finalize();
    return EXIT_SUCCESS;
}
