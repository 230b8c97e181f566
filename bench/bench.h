/* What the benchmarks' programs share. */
#ifndef BENCH_BENCH_H
#define BENCH_BENCH_H

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static inline void require(bool condition, const char *otherwise)
{
    if (condition)
        return;
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, otherwise);
    exit(EXIT_FAILURE);
}

/* A macro, so that the peers' programs need not link the library. */
#define check(call) ((call) == SHMDS_OK ? (void)0 : require(false, shmds_last_error()))

static inline double seconds_on(clockid_t clock)
{
    struct timespec time;

    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static inline double now(void)
{
    return seconds_on(CLOCK_MONOTONIC);
}

#endif
