#include "group/ranks.h"

#include <glob.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

void ranks_enter(void)
{
    static const char *const sizes[] = {
        "SHMDS_RANK", "SHMDS_SIZE",           "SHMDS_TIMEOUT",        "WORLD_SIZE",
        "PMI_SIZE",   "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS", "JSM_NAMESPACE_SIZE"};

    sandbox_enter();
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        unsetenv(sizes[i]);
    cr_assert_eq(mkdir(scratch_path("meet"), 0700), 0);
    setenv("SHMDS_RENDEZVOUS", scratch_path("meet"), 1);
}

typedef struct {
    rank_fn body;
    uint32_t rank, size;
} start_t;

static void set_number(const char *variable, uint32_t number)
{
    char text[16];

    snprintf(text, sizeof text, "%u", number);
    setenv(variable, text, 1);
}

/* glibc would give a new thread the stack, and so the id, of one that the fork left behind, which
 * ThreadSanitizer takes for a fault. Those stacks are too small for this size. */
static void avoid_inherited_stacks(void)
{
    pthread_attr_t attributes;
    size_t size;

    CHILD_CHECK(pthread_getattr_default_np(&attributes) == 0);
    pthread_attr_getstacksize(&attributes, &size);
    pthread_attr_setstacksize(&attributes, 2 * size);
    pthread_setattr_default_np(&attributes);
    pthread_attr_destroy(&attributes);
}

static int run_rank(void *argument)
{
    const start_t *start = argument;

    avoid_inherited_stacks();
    set_number("SHMDS_RANK", start->rank);
    set_number("SHMDS_SIZE", start->size);
    start->body(start->rank, start->size);
    return 0;
}

pid_t rank_start(rank_fn body, uint32_t rank, uint32_t size)
{
    return child_start(run_rank, &(start_t){body, rank, size});
}

void ranks_run(rank_fn body, uint32_t size)
{
    pid_t children[256];

    cr_assert_leq(size, sizeof children / sizeof *children);
    for (uint32_t rank = 0; rank < size; rank++)
        children[rank] = rank_start(body, rank, size);
    for (uint32_t rank = 0; rank < size; rank++)
        cr_assert_eq(child_wait(children[rank]), 0, "rank %u failed", rank);
}

shmds_group_t *join(void)
{
    shmds_group_t *group = NULL;

    CHILD_CHECK(shmds_group_join(NULL, &group) == SHMDS_OK);
    return group;
}

void barrier(shmds_group_t *group)
{
    CHILD_CHECK(shmds_group_allgather(group, NULL, 0, NULL, 0, NULL) == SHMDS_OK);
}

size_t rendezvous_file_count(void)
{
    glob_t found = {0};

    glob(scratch_path("meet/*"), 0, NULL, &found);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

void sleep_for(double seconds)
{
    long long ns = (long long)(seconds * 1e9);

    nanosleep(&(struct timespec){ns / 1000000000, ns % 1000000000}, NULL);
}
