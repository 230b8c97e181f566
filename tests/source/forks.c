/* What other threads can do while one reads the directory of an npz. The linker sends the library's
 * calls of two functions here, so that the test can order its threads without sleeping. */
#include "base/fork.h"
#include "source/source.h"
#include "support/support.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <zip.h>

SHMDS_SUITE(forks);

static _Thread_local bool is_reader, is_forker;
static sem_t reader_stalled, reader_may_go_on, fork_waits_or_is_done;
static atomic_bool directory_was_read;

__typeof__(zip_open_from_source) __real_zip_open_from_source, __wrap_zip_open_from_source;
__typeof__(pthread_cond_wait) __real_pthread_cond_wait, __wrap_pthread_cond_wait;

zip_t *__wrap_zip_open_from_source(zip_source_t *source, int flags, zip_error_t *error)
{
    if (is_reader) {
        sem_post(&reader_stalled);
        sem_wait(&reader_may_go_on);
    }
    zip_t *zip = __real_zip_open_from_source(source, flags, error);
    directory_was_read = true;
    return zip;
}

int __wrap_pthread_cond_wait(pthread_cond_t *condition, pthread_mutex_t *mutex)
{
    if (is_forker)
        sem_post(&fork_waits_or_is_done);
    return __real_pthread_cond_wait(condition, mutex);
}

static void *open_reader(void *source)
{
    smd_reader_t *reader;

    is_reader = true;
    return smd_reader_open(smd_source_formats, source, 1, NULL, &reader) == SHMDS_OK ? reader
                                                                                     : NULL;
}

/* The child's memory shows the moment at which the fork happened. */
static int check_directory_was_read(void *unused)
{
    (void)unused;
    return directory_was_read ? 0 : 1;
}

static void *fork_child(void *exit_status)
{
    is_forker = true;
    pid_t child = child_start(check_directory_was_read, NULL);
    sem_post(&fork_waits_or_is_done);
    *(int *)exit_status = child_wait(child);
    return NULL;
}

/* If the reader holds the fork lock, this test hangs until its timeout. */
Test(forks, reading_a_directory_delays_a_fork_but_leaves_the_fork_lock_free, .timeout = 60)
{
    static const char idx[] = "\0\0\x08\1\0\0\0\3xyz";
    shmds_source_t source = {sizeof source, .path = scratch_path("a.npz")};
    zip_t *zip = zip_open(source.path, ZIP_CREATE, NULL);
    pthread_t reading, forking;
    int exit_status = -1;
    void *reader;

    cr_assert(zip_file_add(zip, "x", zip_source_buffer(zip, idx, sizeof idx - 1, 0), 0) == 0);
    cr_assert(zip_close(zip) == 0);
    directory_was_read = false;
    sem_init(&reader_stalled, 0, 0);
    sem_init(&reader_may_go_on, 0, 0);
    sem_init(&fork_waits_or_is_done, 0, 0);

    cr_assert(pthread_create(&reading, NULL, open_reader, &source) == 0);
    sem_wait(&reader_stalled);
    smd_fork_lock();
    smd_fork_unlock();

    cr_assert(pthread_create(&forking, NULL, fork_child, &exit_status) == 0);
    sem_wait(&fork_waits_or_is_done);
    smd_fork_lock(); /* a fork that waits does not hold it either */
    smd_fork_unlock();

    sem_post(&reader_may_go_on);
    cr_assert(pthread_join(reading, &reader) == 0 && pthread_join(forking, NULL) == 0);
    cr_assert_not_null(reader);
    cr_assert_eq(exit_status, 0, "the fork happened while the directory was being read");
    smd_reader_close(reader);
}
