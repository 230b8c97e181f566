/* Ranks as forked children of a test, which meet in its scratch folder. */
#ifndef TESTS_GROUP_RANKS_H
#define TESTS_GROUP_RANKS_H

#include "support/support.h"

/* As SHMDS_SUITE, with a rendezvous folder and without any launcher's variables. */
#define GROUP_SUITE(name) TestSuite(name, .init = ranks_enter, .fini = sandbox_leave)
void ranks_enter(void);

typedef void (*rank_fn)(uint32_t rank, uint32_t size);

/* Runs `body` in a child that has SHMDS_RANK and SHMDS_SIZE. */
pid_t rank_start(rank_fn body, uint32_t rank, uint32_t size);
/* Runs all ranks, and asserts that each succeeds. */
void ranks_run(rank_fn body, uint32_t size);

/* For ranks, where a failure ends the child. */
shmds_group_t *join(void);
void barrier(shmds_group_t *group);
#define CHECK_FAILS(call, status, text)                                                            \
    CHILD_CHECK((call) == (status) && strstr(shmds_last_error(), text) != NULL)

size_t rendezvous_file_count(void);
void sleep_for(double seconds);

#endif
