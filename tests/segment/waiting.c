#include "support/datasets.h"
#include "support/support.h"

#include <stdio.h>
#include <sys/inotify.h>
#include <unistd.h>

SHMDS_SUITE(waiting);

enum {
    ROWS = 1 << 19
};

typedef struct {
    _Atomic int makes, waiting, attached, go;
    _Atomic pid_t builder;
    _Atomic uint64_t reserved;
    int callers;
} stage_t;

static bool note_progress(void *context, const char *stage, uint64_t done, uint64_t total)
{
    static bool counted;
    stage_t *shared = context;

    if (strcmp(stage, "waiting") == 0 && shared->makes > 0 && !counted) {
        counted = true;
        shared->waiting++;
    }
    if (strcmp(stage, "reserving") == 0 && done == 0)
        shared->reserved += total;
    return true;
}

/* The first builder stops halfway, with wrong values in place. */
static shmds_status_t make_stalling(void *context, shmds_draft_t *draft)
{
    stage_t *stage = context;
    bool first = ++stage->makes == 1;
    shmds_status_t status = counting_define(draft, ROWS, first ? 666 : 1);

    if (first) {
        stage->builder = getpid();
        pause();
    }
    return status;
}

static int attach_and_stay(stage_t *stage, shmds_dataset_t *dataset)
{
    CHILD_CHECK(counting_is_intact(dataset, 1));
    stage->attached++;
    CHILD_CHECK(await_count(&stage->attached, stage->callers));
    return 0;
}

static int open_or_stall(void *stage)
{
    shmds_create_options_t options = {.struct_size = sizeof options,
                                      .progress = {note_progress, stage}};
    shmds_dataset_t *dataset;

    CHILD_CHECK(shmds_open_or_create("train", "v1", make_stalling, stage, &options, &dataset) ==
                SHMDS_OK);
    return attach_and_stay(stage, dataset);
}

Test(waiting, one_waiter_takes_over_from_a_killed_builder_and_nobody_sees_half_a_dataset)
{
    stage_t *stage = shared_alloc(sizeof *stage);
    pid_t waiters[4];

    stage->callers = 4;
    pid_t builder = child_start(open_or_stall, stage);
    cr_assert(await_count(&stage->builder, 1));
    for (int i = 0; i < 4; i++)
        waiters[i] = child_start(open_or_stall, stage);
    cr_assert(await_count(&stage->waiting, 4));
    child_kill(builder);
    for (int i = 0; i < 4; i++)
        cr_assert_eq(child_wait(waiters[i]), 0);
    cr_assert_eq(stage->makes, 2);
    cr_assert_eq(segment_file_count(), 0);
}

static int load_counting(void *argument)
{
    stage_t *stage = argument;
    shmds_create_options_t options = {.struct_size = sizeof options,
                                      .progress = {note_progress, stage}};
    shmds_source_t source = {.struct_size = sizeof source,
                             .path = scratch_path("x.bin"),
                             .column = "x",
                             .dtype = "uint64"};
    shmds_dataset_t *dataset;

    CHILD_CHECK(await_count(&stage->go, 1));
    CHILD_CHECK(shmds_load_sources("train", &source, 1, &options, &dataset) == SHMDS_OK);
    return attach_and_stay(stage, dataset);
}

static void write_counting(const char *path, uint64_t rows, uint64_t salt)
{
    FILE *file = fopen(path, "w");

    for (uint64_t value = salt; value < salt + rows; value++)
        fwrite(&value, sizeof value, 1, file);
    cr_assert_eq(fclose(file), 0);
}

/* How often the kernel saw the file opened. Closes are watched too, or it would merge events. */
static int count_opens(int watch)
{
    struct inotify_event event;
    int opens = 0;

    while (read(watch, &event, sizeof event) > 0)
        opens += (event.mask & IN_OPEN) != 0;
    return opens;
}

static int opens_by_loaders(int callers)
{
    stage_t *stage = shared_alloc(sizeof *stage);
    int watch = inotify_init1(IN_NONBLOCK);
    pid_t children[64];

    cr_assert_geq(inotify_add_watch(watch, scratch_path("x.bin"), IN_OPEN | IN_CLOSE), 0);
    stage->callers = callers;
    for (int i = 0; i < callers; i++)
        children[i] = child_start(load_counting, stage);
    stage->go = 1;
    for (int i = 0; i < callers; i++)
        cr_assert_eq(child_wait(children[i]), 0);
    cr_assert_eq(stage->reserved, ROWS * sizeof(uint64_t));
    cr_assert_eq(segment_file_count(), 0);
    int opens = count_opens(watch);
    close(watch);
    return opens;
}

Test(waiting, of_64_processes_that_load_one_name_one_reads_and_reserves)
{
    write_counting(scratch_path("x.bin"), ROWS, 1);
    int by_one = opens_by_loaders(1);
    cr_assert_gt(by_one, 0);
    cr_assert_eq(opens_by_loaders(64), by_one);
}

Test(waiting, a_load_of_other_or_changed_files_conflicts)
{
    shmds_source_t source = {.struct_size = sizeof source, .column = "x", .dtype = "uint64"};
    shmds_dataset_t *first, *second;

    write_counting(scratch_path("a"), 10, 1);
    write_counting(scratch_path("b"), 10, 2);
    source.path = scratch_path("a");
    assert_ok(shmds_load_sources("train", &source, 1, NULL, &first));
    source.path = scratch_path("b");
    assert_fails(shmds_load_sources("train", &source, 1, NULL, &second), SHMDS_E_CONFLICT,
                 "other sources");
    write_counting(scratch_path("a"), 11, 3);
    source.path = scratch_path("a");
    assert_fails(shmds_load_sources("train", &source, 1, NULL, &second), SHMDS_E_CONFLICT,
                 "changed");
    cr_assert(counting_is_intact(first, 1));
    shmds_release(first);
}

static shmds_status_t make_small(void *makes, shmds_draft_t *draft)
{
    ++*(int *)makes;
    return counting_define(draft, 10, 1);
}

Test(waiting, open_or_create_attaches_under_the_same_key_and_conflicts_under_another)
{
    shmds_create_options_t lasting = {.struct_size = sizeof lasting, .lifetime = SHMDS_PERSISTENT};
    shmds_dataset_t *first, *second;
    int makes = 0;

    assert_ok(shmds_open_or_create("train", "v1", make_small, &makes, NULL, &first));
    assert_fails(shmds_open_or_create("train", "v2", make_small, &makes, NULL, &second),
                 SHMDS_E_CONFLICT, "key \"v1\"");
    assert_fails(shmds_open_or_create("train", "v1", make_small, &makes, &lasting, &second),
                 SHMDS_E_CONFLICT, "not persistent");
    assert_ok(shmds_open_or_create("train", "v1", make_small, &makes, NULL, &second));
    cr_assert_eq(makes, 1);
    shmds_release(first);
    shmds_release(second);
}

static shmds_status_t make_nothing(void *status, shmds_draft_t *draft)
{
    (void)draft;
    return *(shmds_status_t *)status;
}

Test(waiting, a_maker_that_fails_or_defines_nothing_leaves_nothing)
{
    shmds_status_t result = SHMDS_E_FORMAT;
    shmds_dataset_t *dataset;

    assert_fails(shmds_open_or_create("a", NULL, make_nothing, &result, NULL, &dataset),
                 SHMDS_E_FORMAT, "makes \"a\" failed");
    result = SHMDS_OK;
    assert_fails(shmds_open_or_create("a", NULL, make_nothing, &result, NULL, &dataset),
                 SHMDS_E_INVALID, "shmds_draft_define");
    cr_assert_eq(segment_file_count(), 0);
}

static bool create_while_waited_for(void *made, const char *stage, uint64_t done, uint64_t total)
{
    (void)stage, (void)done, (void)total;
    return counting_create("train", 10, 1, NULL, made) == SHMDS_OK;
}

Test(waiting, an_open_with_a_timeout_waits_for_the_name)
{
    shmds_dataset_t *made, *opened;
    shmds_open_options_t options = {.struct_size = sizeof options, .timeout = 0.01};

    assert_fails(shmds_open("train", &options, &opened), SHMDS_E_TIMEOUT, "timed out");
    options.timeout = 60;
    options.progress = (shmds_progress_t){create_while_waited_for, &made};
    assert_ok(shmds_open("train", &options, &opened));
    cr_assert(counting_is_intact(opened, 1));
    shmds_release(made);
    shmds_release(opened);
    options.timeout = -1;
    assert_fails(shmds_open("train", &options, &opened), SHMDS_E_INVALID, "timeout");
}

static bool give_up_late(void *calls, const char *stage, uint64_t done, uint64_t total)
{
    (void)stage, (void)done, (void)total;
    return ++*(int *)calls < 15;
}

Test(waiting, no_timeout_limits_the_wait_for_a_live_builder_but_it_can_be_cancelled)
{
    stage_t *stage = shared_alloc(sizeof *stage);
    int calls = 0;
    shmds_open_options_t options = {
        .struct_size = sizeof options, .timeout = 1e-6, .progress = {give_up_late, &calls}};
    shmds_dataset_t *dataset;

    pid_t builder = child_start(open_or_stall, stage);
    cr_assert(await_count(&stage->builder, 1));
    assert_fails(shmds_open("train", &options, &dataset), SHMDS_E_CANCELLED, "waiting");
    assert_fails(counting_create("train", 1, 0, NULL, &dataset), SHMDS_E_EXISTS, "train");
    child_kill(builder);
    assert_fails(shmds_open("train", NULL, &dataset), SHMDS_E_NOT_FOUND, "train");
    cr_assert_eq(segment_file_count(), 0);
}
