#include "base/thread.h"

#include "base/error.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>

shmds_status_t smd_thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = failure;
    return failure == 0 ? SHMDS_OK : smd_fail_errno("cannot start a thread (see ulimit -u)");
}

unsigned smd_cpu_count(void)
{
    cpu_set_t sets[8]; /* 8,192 CPUs, the most that Linux supports */

    if (sched_getaffinity(0, sizeof sets, sets) != 0)
        return 1;
    return (unsigned)CPU_COUNT_S(sizeof sets, sets);
}
