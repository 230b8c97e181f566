/* On each of two hosts: forks while another thread reads a flat view of the shard. That thread
 * holds a lock which a fork handler waits for, as the threads of a BLAS library do. */
#include <pthread.h>
#include <semaphore.h>
#include <shmds.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    ROWS = 100000
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t locked, forking;
static bool is_armed;
static uint64_t total;

static void before_fork(void)
{
    if (is_armed)
        sem_post(&forking);
    pthread_mutex_lock(&lock);
}

static void after_fork(void)
{
    pthread_mutex_unlock(&lock);
}

/* Before the library's own handlers are registered, so that a fork runs this one after them. */
static void register_first(void)
{
    pthread_atfork(before_fork, after_fork, after_fork);
}

__attribute__((section(".preinit_array"), used)) static void (*const early)(void) = register_first;

static void *add_up(void *view)
{
    const uint64_t *values = shmds_view_data(view);

    pthread_mutex_lock(&lock);
    sem_post(&locked);
    sem_wait(&forking);
    for (uint64_t i = 0; i < shmds_view_row_count(view); i++)
        total += values[i];
    pthread_mutex_unlock(&lock);
    return NULL;
}

int main(void)
{
    static uint64_t values[ROWS];
    shmds_column_spec_t column = {sizeof column, "x", "uint64", .data = values};
    shmds_create_options_t options = {sizeof options, .layout = SHMDS_SHARD};
    shmds_dataset_t *dataset;
    shmds_view_t *view;
    pthread_t reader;

    for (size_t i = 0; i < ROWS; i++)
        values[i] = i;
    if (shmds_group_join(NULL, &options.group) ||
        shmds_create("d", ROWS, &column, 1, &options, &dataset) ||
        shmds_view_flat(dataset, "x", NULL, NULL, NULL, &view))
        return fprintf(stderr, "%s\n", shmds_last_error()) != 0;
    sem_init(&locked, 0, 0);
    sem_init(&forking, 0, 0);
    pthread_create(&reader, NULL, add_up, view);
    sem_wait(&locked);
    is_armed = true;
    if (fork() == 0)
        _exit(0);
    wait(NULL);
    pthread_join(reader, NULL);
    shmds_view_release(view);
    shmds_release(dataset);
    shmds_group_release(options.group);
    return total != (uint64_t)ROWS * (ROWS - 1);
}
