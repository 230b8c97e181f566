/* Races of the lock protocol that are too narrow for a storm: another process acts just before
 * each system call of a reaping, in turn. */
#include "base/fork.h"
#include "faults/inject.h"
#include "faults/sample.h"
#include "segment/reap.h"
#include "support/datasets.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

FAULT_SUITE(races);

enum {
    ROWS = 2048
};

enum {
    READY = 1,
    ACT,
    ACTED,
    END
};

static _Atomic int *stage;

static void let_the_rival_act(void)
{
    *stage = ACT;
    CHILD_CHECK(await_count(stage, ACTED));
}

static void await_turn(int reached)
{
    *stage = reached;
    CHILD_CHECK(await_count(stage, reached + 1));
}

static int check_survival(shmds_dataset_t *dataset)
{
    await_turn(ACTED);
    CHILD_CHECK(counting_is_intact(dataset, 1) && segment_file_count() == 1);
    return 0;
}

static int seal(void *unused)
{
    shmds_column_spec_t column = {sizeof column, .name = "x", .dtype = "uint64"};
    shmds_dataset_t *dataset;
    shmds_buffers_t buffers;
    shmds_draft_t *draft;

    (void)unused;
    CHILD_CHECK(shmds_build("a", ROWS, &column, 1, NULL, &draft) == SHMDS_OK);
    CHILD_CHECK(shmds_draft_buffers(draft, "x", &buffers) == SHMDS_OK);
    for (uint64_t row = 0; row < ROWS; row++)
        ((uint64_t *)buffers.data)[row] = 1 + row;
    await_turn(READY);
    CHILD_CHECK(shmds_draft_seal(draft, &dataset) == SHMDS_OK);
    return check_survival(dataset);
}

static int die_building(void *unused)
{
    shmds_column_spec_t column = {sizeof column, .name = "x", .dtype = "uint64"};
    shmds_draft_t *draft;

    (void)unused;
    CHILD_CHECK(shmds_build("a", ROWS, &column, 1, NULL, &draft) == SHMDS_OK);
    return raise(SIGKILL);
}

static bool never_wait(void *context, const char *what, uint64_t done, uint64_t total)
{
    (void)context, (void)what, (void)done, (void)total;
    return false;
}

/* Goes for a dead builder's file too, and takes the name if that frees it. */
static int replace(bool removes)
{
    shmds_dataset_t *dataset;
    smd_name_t name;

    CHILD_CHECK(child_wait(child_start(die_building, NULL)) == 128 + SIGKILL);
    CHILD_CHECK(smd_name_resolve("a", NULL, &name) == SHMDS_OK);
    await_turn(READY);
    if (removes)
        smd_remove(&name, &(shmds_progress_t){.report = never_wait}, NULL);
    else
        smd_reap(&name);
    if (segment_file_count() > 0) {
        await_turn(ACTED);
        return 0;
    }
    CHILD_CHECK(counting_create("a", ROWS, 1, NULL, &dataset) == SHMDS_OK);
    return check_survival(dataset);
}

static int reap_and_replace(void *unused)
{
    (void)unused;
    return replace(false);
}

static int remove_and_replace(void *unused)
{
    (void)unused;
    return replace(true);
}

static int reap_against(void *rival)
{
    bool intruded = true;
    smd_name_t name;

    stage = shared_alloc(sizeof *stage);
    CHILD_CHECK(smd_name_resolve("a", NULL, &name) == SHMDS_OK);
    for (long skip = 0; intruded; skip++) {
        *stage = 0;
        pid_t child = child_start(*(int (**)(void *))rival, NULL);
        CHILD_CHECK(await_count(stage, READY));
        inject_intrusion(let_the_rival_act, skip);
        smd_reap(&name);
        inject_disarm();
        intruded = inject_victim() != NULL;
        if (!intruded)
            let_the_rival_act();
        *stage = END;
        CHILD_CHECK(child_wait(child) == 0 && (intruded || skip >= 3));
    }
    return 0;
}

Test(races, a_dataset_that_is_sealed_during_a_reaping_keeps_its_name_and_bytes)
{
    cr_assert_eq(child_wait(child_start(reap_against, &(int (*)(void *)){seal})), 0);
}

Test(races, a_dataset_that_takes_the_name_during_a_reaping_keeps_it)
{
    cr_assert_eq(child_wait(child_start(reap_against, &(int (*)(void *)){reap_and_replace})), 0);
    cr_assert_eq(child_wait(child_start(reap_against, &(int (*)(void *)){remove_and_replace})), 0);
}

/* Another thread, which takes the fork lock each time it is asked to, as a remote read does. */
static _Atomic int locks_asked, locks_taken;

static void *take_locks(void *unused)
{
    while (await_count(&locks_asked, locks_taken + 1)) {
        smd_fork_lock();
        smd_fork_unlock();
        locks_taken++;
    }
    return unused;
}

static void have_the_lock_taken(void)
{
    CHILD_CHECK(await_count(&locks_taken, ++locks_asked));
}

static int release_beside_a_reader(void *unused)
{
    shmds_create_options_t persistent = {sizeof persistent, .lifetime = SHMDS_PERSISTENT};
    shmds_column_spec_t column = {sizeof column, .name = "x", .dtype = "uint64"};
    pthread_t thread;
    long skip = 0;

    (void)unused;
    CHILD_CHECK(pthread_create(&thread, NULL, take_locks, NULL) == 0);
    do {
        shmds_dataset_t *held, *kept;
        shmds_draft_t *draft;

        CHILD_CHECK(counting_create("held", ROWS, 1, NULL, &held) == SHMDS_OK);
        CHILD_CHECK(counting_create("kept", ROWS, 1, &persistent, &kept) == SHMDS_OK);
        CHILD_CHECK(shmds_build("draft", ROWS, &column, 1, NULL, &draft) == SHMDS_OK);
        inject_intrusion(have_the_lock_taken, skip++);
        shmds_release(held);
        shmds_release(kept);
        CHILD_CHECK(shmds_remove("kept", NULL) == SHMDS_OK);
        shmds_draft_release(draft);
        inject_disarm();
    } while (inject_victim() != NULL);
    CHILD_CHECK(skip > 20 && segment_file_count() == 0);
    return 0;
}

Test(races, no_system_call_that_frees_a_dataset_is_made_with_the_fork_lock_held)
{
    cr_assert_eq(child_wait(child_start(release_beside_a_reader, NULL)), 0);
}
