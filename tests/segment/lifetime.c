#include "segment/catalog.h"
#include "support/datasets.h"
#include "support/support.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

SHMDS_SUITE(lifetime);

static const shmds_create_options_t persistent = {.struct_size = sizeof persistent,
                                                  .lifetime = SHMDS_PERSISTENT};

static int create_and_wait(void *ready)
{
    shmds_dataset_t *dataset;

    CHILD_CHECK(counting_create("train", 1000, 1, NULL, &dataset) == SHMDS_OK);
    ++*(_Atomic int *)ready;
    return pause();
}

static int open_and_wait(void *ready)
{
    shmds_dataset_t *dataset;

    CHILD_CHECK(shmds_open("train", NULL, &dataset) == SHMDS_OK);
    ++*(_Atomic int *)ready;
    return pause();
}

static int open_and_close(void *unused)
{
    shmds_dataset_t *dataset;

    (void)unused;
    CHILD_CHECK(shmds_open("train", NULL, &dataset) == SHMDS_OK);
    CHILD_CHECK(counting_is_intact(dataset, 1));
    shmds_release(dataset);
    return 0;
}

/* Leaves "train" without holders. */
static void kill_every_holder(void)
{
    _Atomic int *ready = shared_alloc(sizeof *ready);
    pid_t maker = child_start(create_and_wait, ready);
    cr_assert(await_count(ready, 1));
    pid_t opener = child_start(open_and_wait, ready);
    cr_assert(await_count(ready, 2));
    child_kill(maker);
    child_kill(opener);
    cr_assert_eq(segment_file_count(), 1);
}

Test(lifetime, the_last_release_leaves_no_file)
{
    shmds_dataset_t *first, *second;

    assert_ok(counting_create("train", 1000, 1, NULL, &first));
    assert_ok(shmds_open("train", NULL, &second));
    shmds_release(first);
    cr_assert(counting_is_intact(second, 1));
    cr_assert_eq(segment_file_count(), 1);
    shmds_release(second);
    cr_assert_eq(segment_file_count(), 0);
}

Test(lifetime, a_dataset_outlives_the_process_that_made_it)
{
    _Atomic int *ready = shared_alloc(sizeof *ready);
    shmds_dataset_t *dataset;

    pid_t maker = child_start(create_and_wait, ready);
    cr_assert(await_count(ready, 1));
    assert_ok(shmds_open("train", NULL, &dataset));
    child_kill(maker);
    cr_assert_eq(child_wait(child_start(open_and_close, NULL)), 0);
    cr_assert(counting_is_intact(dataset, 1));
    shmds_release(dataset);
    cr_assert_eq(segment_file_count(), 0);
}

Test(lifetime, a_process_that_opens_closes_and_exits_takes_nothing_from_the_others)
{
    _Atomic int *ready = shared_alloc(sizeof *ready);

    pid_t maker = child_start(create_and_wait, ready);
    cr_assert(await_count(ready, 1));
    for (int round = 0; round < 3; round++)
        cr_assert_eq(child_wait(child_start(open_and_close, NULL)), 0);
    child_kill(maker);
}

Test(lifetime, killed_holders_leave_a_name_that_cannot_be_opened)
{
    shmds_dataset_t *dataset;

    kill_every_holder();
    assert_fails(shmds_open("train", NULL, &dataset), SHMDS_E_NOT_FOUND, "train");
    cr_assert_eq(segment_file_count(), 0);
}

Test(lifetime, killed_holders_leave_a_name_that_is_free_at_once)
{
    shmds_dataset_t *dataset;

    kill_every_holder();
    assert_ok(counting_create("train", 10, 2, NULL, &dataset));
    cr_assert(counting_is_intact(dataset, 2));
    shmds_release(dataset);
}

Test(lifetime, the_memory_of_killed_holders_returns_at_the_next_use_of_any_name)
{
    shmds_open_options_t elsewhere = {.struct_size = sizeof elsewhere, .name_space = "elsewhere"};
    shmds_dataset_t *dataset;

    kill_every_holder();
    assert_fails(shmds_open("other", &elsewhere, &dataset), SHMDS_E_NOT_FOUND, "other");
    cr_assert_eq(segment_file_count(), 0);
}

static shmds_status_t note_state(smd_entry_t *entry, void *state)
{
    *(int *)state = (int)entry->state;
    return SHMDS_OK;
}

Test(lifetime, listing_shows_an_orphan_and_leaves_it)
{
    int state = -1;

    kill_every_holder();
    assert_ok(smd_catalog_each(note_state, &state));
    cr_assert_eq(state, SMD_ORPHANED);
    cr_assert_eq(segment_file_count(), 1);
}

static int exit_without_release(void *unused)
{
    shmds_dataset_t *dataset;

    (void)unused;
    CHILD_CHECK(counting_create("train", 1000, 1, NULL, &dataset) == SHMDS_OK);
    shmds_at_exit(0);
    CHILD_CHECK(segment_file_count() == 0);
    CHILD_CHECK(counting_is_intact(dataset, 1)); /* as another thread might still be reading */
    return 0;
}

Test(lifetime, exit_drops_the_hold_and_leaves_the_data_readable)
{
    cr_assert_eq(child_wait(child_start(exit_without_release, NULL)), 0);
}

typedef struct {
    shmds_dataset_t *dataset;
    _Atomic int step;
} family_t;

static int release_inherited(void *argument)
{
    family_t *family = argument;

    CHILD_CHECK(await_count(&family->step, 1));
    CHILD_CHECK(counting_is_intact(family->dataset, 1));
    shmds_release(family->dataset);
    return 0;
}

Test(lifetime, a_forked_child_holds_what_its_parent_released)
{
    family_t *family = shared_alloc(sizeof *family);

    assert_ok(counting_create("train", 1000, 1, NULL, &family->dataset));
    pid_t child = child_start(release_inherited, family);
    shmds_release(family->dataset);
    cr_assert_eq(child_wait(child_start(open_and_close, NULL)), 0);
    family->step = 1;
    cr_assert_eq(child_wait(child), 0);
    cr_assert_eq(segment_file_count(), 0);
}

Test(lifetime, a_parent_holds_what_its_forked_child_released)
{
    family_t *family = shared_alloc(sizeof *family);

    assert_ok(counting_create("train", 1000, 1, NULL, &family->dataset));
    family->step = 1;
    cr_assert_eq(child_wait(child_start(release_inherited, family)), 0);
    cr_assert_eq(segment_file_count(), 1);
    shmds_release(family->dataset);
    cr_assert_eq(segment_file_count(), 0);
}

Test(lifetime, exec_drops_a_hold)
{
    shmds_dataset_t *dataset;
    char line[8];

    assert_ok(counting_create("train", 1000, 1, NULL, &dataset));
    FILE *shell = popen("echo up; exec sleep 0.3", "r");
    cr_assert_not_null(fgets(line, sizeof line, shell));
    shmds_release(dataset);
    cr_assert_eq(segment_file_count(), 0);
    pclose(shell);
}

static void *create_on_thread(void *out)
{
    return counting_create("train", 1000, 1, NULL, out) == SHMDS_OK ? out : NULL;
}

Test(lifetime, a_handle_outlives_the_thread_that_made_it)
{
    shmds_dataset_t *dataset;
    pthread_t thread;
    void *result;

    cr_assert_eq(pthread_create(&thread, NULL, create_on_thread, &dataset), 0);
    pthread_join(thread, &result);
    cr_assert_not_null(result);
    cr_assert_eq(child_wait(child_start(open_and_close, NULL)), 0);
    shmds_release(dataset);
    cr_assert_eq(segment_file_count(), 0);
}

Test(lifetime, a_persistent_dataset_stays_until_it_is_removed_and_released)
{
    shmds_dataset_t *dataset;

    assert_ok(counting_create("train", 1000, 1, &persistent, &dataset));
    shmds_release(dataset);
    cr_assert_eq(child_wait(child_start(open_and_close, NULL)), 0);
    assert_ok(shmds_open("train", NULL, &dataset));
    cr_assert_eq(shmds_lifetime(dataset), SHMDS_PERSISTENT);
    assert_ok(shmds_remove("train", NULL));
    cr_assert_eq(segment_file_count(), 0);
    cr_assert(counting_is_intact(dataset, 1));
    shmds_release(dataset);
    assert_fails(shmds_remove("train", NULL), SHMDS_E_NOT_FOUND, "train");
}

Test(lifetime, holders_of_a_file_unlinked_from_outside_carry_on_and_spare_its_successor)
{
    shmds_dataset_t *old, *successor, *opened;

    assert_ok(counting_create("train", 1000, 1, NULL, &old));
    cr_assert_eq(unlink(segment_path("train")), 0);
    assert_ok(counting_create("train", 1000, 2, NULL, &successor));
    cr_assert(counting_is_intact(old, 1));

    shmds_open_options_t by_id = {.struct_size = sizeof by_id, .id = shmds_id(old)};
    assert_fails(shmds_open("train", &by_id, &opened), SHMDS_E_NOT_FOUND, "is gone");
    shmds_release(old);
    by_id.id = shmds_id(successor);
    assert_ok(shmds_open("train", &by_id, &opened));
    cr_assert(counting_is_intact(opened, 2));
    shmds_release(opened);
    shmds_release(successor);
}

Test(lifetime, a_relative_folder_survives_a_change_of_directory)
{
    shmds_dataset_t *dataset;
    char folder[256];

    snprintf(folder, sizeof folder, "%s", getenv("SHMDS_DIR"));
    cr_assert_eq(chdir(folder), 0);
    setenv("SHMDS_DIR", ".", 1);
    assert_ok(counting_create("train", 10, 1, NULL, &dataset));
    cr_assert_eq(chdir("/"), 0);
    shmds_release(dataset);
    setenv("SHMDS_DIR", folder, 1);
    cr_assert_eq(segment_file_count(), 0);
}
