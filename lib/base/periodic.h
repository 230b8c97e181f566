/* A thread that does something again and again, with a pause in between, until it is stopped. */
#ifndef SMD_BASE_PERIODIC_H
#define SMD_BASE_PERIODIC_H

#include <pthread.h>
#include <shmds.h>

/* Returns the seconds to pause before the next call. */
typedef double (*smd_tick_fn)(void *context);

/* It must stay at one address while it runs, and has nothing to free. */
typedef struct {
    smd_tick_fn tick;
    void *context;
    double first_pause;
    uint64_t generation; /* of the process that has the thread */
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    bool stopping;
} smd_periodic_t;

shmds_status_t smd_periodic_start(smd_periodic_t *periodic, double first_pause, smd_tick_fn tick,
                                  void *context);

/* For one that has started. The first call cuts the pause short and waits for the thread to end.
 * Later calls, and calls in a forked child, do nothing. */
void smd_periodic_stop(smd_periodic_t *periodic);

#endif
