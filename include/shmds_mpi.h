/* A shmds group from an MPI communicator. The library itself does not link MPI: this header is
 * compiled into the program that includes it. */
#ifndef SHMDS_MPI_H
#define SHMDS_MPI_H

#include <mpi.h>
#include <shmds.h>
#include <string.h>

/* The context is the communicator's Fortran handle, an integer, so there is nothing to free. */
static inline int shmds_mpi_allgather(void *context, const void *mine, void *all, size_t size)
{
    MPI_Fint handle;

    memcpy(&handle, &context, sizeof handle);
    return MPI_Allgather(mine, (int)size, MPI_BYTE, all, (int)size, MPI_BYTE, MPI_Comm_f2c(handle));
}

/* As shmds_group_join(), collective over `comm`. The group's collective calls are collective
 * calls on `comm`, which must be valid during them; the group may be released after
 * MPI_Finalize(). */
static inline shmds_status_t shmds_group_join_mpi(MPI_Comm comm, shmds_group_t **out)
{
    shmds_group_options_t options;
    MPI_Fint handle = MPI_Comm_c2f(comm);
    int rank = 0, size = 0;

    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    memset(&options, 0, sizeof options);
    options.struct_size = sizeof options;
    options.rank = (uint32_t)rank;
    options.size = (uint32_t)size;
    options.allgather = shmds_mpi_allgather;
    memcpy(&options.context, &handle, sizeof handle);
    return shmds_group_join(&options, out);
}

#endif
