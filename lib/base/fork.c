#include "base/fork.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t generation; /* written only in a child that has one thread */

void smd_fork_lock(void)
{
    pthread_mutex_lock(&lock);
}

void smd_fork_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

uint64_t smd_fork_generation(void)
{
    return generation;
}

static void enter_child(void)
{
    generation++;
    smd_fork_unlock();
}

/* Registered at load: on first use it could race with a fork on another thread. The priority puts
 * it before the constructors of a program that links us statically. */
__attribute__((constructor(101))) static void watch_forks(void)
{
    pthread_atfork(smd_fork_lock, smd_fork_unlock, enter_child);
}
