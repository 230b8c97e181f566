#include "base/fork.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t generation; /* written only in a child that has one thread */

/* Under the lock. New blockers let a waiting fork go first, or it might never get its turn. */
static unsigned blockers, waiting_forks;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

void smd_fork_lock(void)
{
    pthread_mutex_lock(&lock);
}

void smd_fork_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

void smd_fork_block(void)
{
    smd_fork_lock();
    while (waiting_forks > 0)
        pthread_cond_wait(&changed, &lock);
    blockers++;
    smd_fork_unlock();
}

void smd_fork_unblock(void)
{
    smd_fork_lock();
    if (--blockers == 0)
        pthread_cond_broadcast(&changed);
    smd_fork_unlock();
}

void smd_fork_lock_when_unblocked(void)
{
    smd_fork_lock();
    waiting_forks++;
    while (blockers > 0)
        pthread_cond_wait(&changed, &lock);
    if (--waiting_forks == 0)
        pthread_cond_broadcast(&changed);
}

uint64_t smd_fork_generation(void)
{
    return generation;
}

static void enter_child(void)
{
    generation++;
    /* The threads that were waiting do not exist here. */
    waiting_forks = 0;
    changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    smd_fork_unlock();
}

/* Registered at load: on first use it could race with a fork on another thread. The priority puts
 * it before the constructors of a program that links us statically. */
__attribute__((constructor(101))) static void watch_forks(void)
{
    pthread_atfork(smd_fork_lock_when_unblocked, smd_fork_unlock, enter_child);
}
