/* Prints the median microseconds of a cold shmds_open, and of shm_open and mmap on a file of the
 * same size. Another process holds the dataset, and this one has no handle between two opens.
 * The argument is how many other datasets the folder holds. */
#include "bench.h"

#include <fcntl.h>
#include <shmds.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    ROUNDS = 2001,
    SIZE = 256 << 20
};

/* Makes the files, and keeps them until the other end of `line` closes. */
static void hold(const char *name, long others, int line)
{
    shmds_column_spec_t columns[] = {
        {sizeof *columns, "X", "uint8", 1, .shape = (uint64_t[]){1020}},
        {sizeof *columns, "y", "int32", .ndim = 0}};
    shmds_dataset_t *dataset;
    shmds_draft_t *draft;
    char byte = 0;

    require(shmds_build(name, SIZE / 1024, columns, 2, NULL, &draft) == SHMDS_OK &&
                shmds_draft_seal(draft, &dataset) == SHMDS_OK,
            "building");
    while (others-- > 0)
        require(shmds_create(NULL, 0, columns, 2, NULL, &dataset) == SHMDS_OK, "creating");
    int fd = shm_open(name, O_RDWR | O_CREAT | O_EXCL, 0600);
    require(fd >= 0, "shm_open");
    bool done = ftruncate(fd, SIZE) == 0 && write(line, &byte, 1) == 1 && read(line, &byte, 1) == 0;
    shm_unlink(name);
    exit(!done);
}

static double time_shmds(const char *name)
{
    shmds_dataset_t *dataset;
    double start = now();

    require(shmds_open(name, NULL, &dataset) == SHMDS_OK, "shmds_open");
    double took = (now() - start) * 1e6;
    require(shmds_byte_count(dataset) == SIZE, "checking the size");
    shmds_release(dataset);
    return took;
}

static double time_bare(const char *name)
{
    double start = now();
    int fd = shm_open(name, O_RDONLY, 0);
    void *data = mmap(NULL, SIZE, PROT_READ, MAP_SHARED, fd, 0);
    double took = (now() - start) * 1e6;

    require(data != MAP_FAILED, "mmap");
    munmap(data, SIZE);
    close(fd);
    return took;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *times)
{
    qsort(times, ROUNDS, sizeof *times, ascending);
    return times[ROUNDS / 2];
}

int main(int argc, char **argv)
{
    static double ours[ROUNDS], bare[ROUNDS];
    char name[64], byte;
    int line[2];

    snprintf(name, sizeof name, "bench-open-%d", getpid());
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, line) == 0, "socketpair");
    pid_t holder = fork();
    close(line[holder == 0 ? 0 : 1]);
    if (holder == 0)
        hold(name, argc > 1 ? strtol(argv[1], NULL, 10) : 0, line[1]);
    require(read(line[0], &byte, 1) == 1, "the holder");
    for (int round = 0; round < ROUNDS; round++) {
        ours[round] = time_shmds(name);
        bare[round] = time_bare(name);
    }
    close(line[0]);
    waitpid(holder, NULL, 0);
    printf("%f %f\n", median(ours), median(bare));
    return 0;
}
