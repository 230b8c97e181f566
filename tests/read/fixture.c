#include "read/fixture.h"

#include "dataset/dataset.h"

#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

shmds_dataset_t *one_column(uint64_t rows, shmds_column_spec_t spec)
{
    shmds_dataset_t *dataset;

    assert_ok(shmds_create(NULL, rows, &spec, 1, NULL, &dataset));
    return dataset;
}

shmds_dataset_t *counting(uint64_t rows, uint64_t width)
{
    uint32_t *numbers = malloc(rows * width * sizeof *numbers + 1);

    cr_assert_not_null(numbers);
    for (uint32_t i = 0; i < rows * width; i++)
        numbers[i] = i;
    shmds_dataset_t *dataset = DATASET(rows, "uint32", 1, &width, .data = numbers);
    free(numbers);
    return dataset;
}

void set_offset(shmds_dataset_t *dataset, size_t index, uint64_t value)
{
    uint64_t at =
        smd_directory_offset(dataset->directory, 0, dataset->directory->columns, SMD_OFFSETS);
    char pattern[512];
    glob_t found;

    snprintf(pattern, sizeof pattern, "%s/*@%s", getenv("SHMDS_DIR"), shmds_name(dataset));
    cr_assert_eq(glob(pattern, 0, NULL, &found), 0);
    int fd = open(found.gl_pathv[0], O_WRONLY);
    cr_assert_eq(pwrite(fd, &value, sizeof value, (off_t)(at + index * sizeof value)), 8);
    close(fd);
    globfree(&found);
}

static bool count_down(void *allowed, const char *stage, uint64_t done, uint64_t total)
{
    (void)stage;
    cr_assert_leq(done, total);
    return (*(int *)allowed)-- > 0;
}

shmds_progress_t cancel_after(int *allowed)
{
    return (shmds_progress_t){count_down, allowed};
}

/* RLIMIT_NPROC does not bind root, but nobody can map such a stack. */
void forbid_threads(void)
{
    pthread_attr_t attributes;

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, (size_t)1 << 60);
    cr_assert_eq(pthread_setattr_default_np(&attributes), 0);
    pthread_attr_destroy(&attributes);
}
