/* The C interface of derived datasets. test_derive.py has the kinds of columns, and groups. */
#include "support/datasets.h"
#include "support/support.h"

#include <stdatomic.h>
#include <unistd.h>

SHMDS_SUITE(derive);

enum {
    ROWS = 1000,
    BATCH = 64
};

typedef enum {
    NO_FAULT,
    FAILS,
    FAILS_SILENTLY,
    RENAMES,
    ADDS,
    RETYPES,
    FORGETS_DATA,
    GIVES_NOTHING,
    HANGS
} fault_t;

/* Adds 5 to column "x". The fault shows from the second batch on. */
typedef struct {
    fault_t fault;
    _Atomic int *calls;
    uint64_t values[BATCH];
    shmds_column_spec_t specs[2];
} adder_t;

static shmds_status_t add_five(void *context, const shmds_batch_t *batch,
                               const shmds_column_spec_t **columns, size_t *count)
{
    adder_t *adder = context;
    fault_t fault = batch->position > 0 ? adder->fault : NO_FAULT;

    ++*adder->calls;
    if (fault == HANGS)
        pause(); /* until it is killed */
    if (fault == FAILS || fault == FAILS_SILENTLY)
        return fault == FAILS ? shmds_fail(SHMDS_E_FORMAT, "no good") : SHMDS_E_RANGE;
    for (size_t i = 0; i < batch->count; i++)
        adder->values[i] = ((const uint64_t *)batch->columns[0]->data)[i] + 5;
    adder->specs[0] = adder->specs[1] =
        (shmds_column_spec_t){.struct_size = sizeof **columns,
                              .name = fault == RENAMES ? "y" : "x",
                              .dtype = fault == RETYPES ? "int64" : "uint64",
                              .data = fault == FORGETS_DATA ? NULL : adder->values};
    *columns = adder->specs;
    *count = fault == GIVES_NOTHING ? 0 : fault == ADDS ? 2 : 1;
    return SHMDS_OK;
}

static shmds_status_t derive(shmds_dataset_t *parent, const char *key, fault_t fault,
                             _Atomic int *calls, shmds_dataset_t **out)
{
    shmds_derive_options_t options = {
        .struct_size = sizeof options, .key = key, .batch_size = BATCH};

    return shmds_derive(parent, "child", add_five, &(adder_t){.fault = fault, .calls = calls},
                        &options, NULL, out);
}

Test(derive, it_is_made_once_for_a_parent_and_key_and_outlives_the_parent)
{
    shmds_dataset_t *parent, *child, *again;
    _Atomic int calls = 0;

    assert_ok(counting_create("parent", ROWS, 10, NULL, &parent));
    assert_ok(derive(parent, "v1", NO_FAULT, &calls, &child));
    assert_ok(derive(parent, "v1", NO_FAULT, &calls, &again));
    cr_assert_eq(calls, ROWS / BATCH + 1);
    shmds_release(again);
    assert_fails(derive(parent, "v2", NO_FAULT, &calls, &again), SHMDS_E_CONFLICT, "another key");
    shmds_release(parent);
    cr_assert_eq(segment_file_count(), 1);
    cr_assert(shmds_row_count(child) == ROWS && counting_is_intact(child, 15));

    assert_ok(counting_create("parent", ROWS, 11, NULL, &parent));
    assert_fails(derive(parent, "v1", NO_FAULT, &calls, &again), SHMDS_E_CONFLICT,
                 "another dataset");
    shmds_release(parent);
    shmds_release(child);
}

Test(derive, a_faulty_function_gets_a_reason_and_leaves_nothing)
{
    const struct {
        fault_t fault;
        shmds_status_t status;
        const char *text;
    } cases[] = {{FAILS, SHMDS_E_FORMAT, "no good"},
                 {FAILS_SILENTLY, SHMDS_E_RANGE, "failed for the batch at row 64"},
                 {RENAMES, SHMDS_E_INVALID, "column \"y\" for the batch at row 64"},
                 {ADDS, SHMDS_E_INVALID, "2 columns"},
                 {RETYPES, SHMDS_E_INVALID, "is int64"},
                 {FORGETS_DATA, SHMDS_E_INVALID, "data"},
                 {GIVES_NOTHING, SHMDS_E_INVALID, "no columns"}};
    shmds_dataset_t *parent, *child = NULL;
    _Atomic int calls = 0;

    assert_ok(counting_create("parent", ROWS, 0, NULL, &parent));
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_fails(derive(parent, NULL, cases[i].fault, &calls, &child), cases[i].status,
                     cases[i].text);
        cr_assert(child == NULL && segment_file_count() == 1);
    }
    assert_fails(derive(NULL, NULL, NO_FAULT, &calls, &child), SHMDS_E_INVALID, "`parent`");
    assert_fails(shmds_derive(parent, "c", NULL, NULL, NULL, NULL, &child), SHMDS_E_INVALID,
                 "`function`");
    shmds_release(parent);
}

Test(derive, a_parent_without_rows_gives_one_empty_batch)
{
    shmds_dataset_t *parent, *child;
    _Atomic int calls = 0;

    assert_ok(counting_create("parent", 0, 0, NULL, &parent));
    assert_ok(derive(parent, NULL, NO_FAULT, &calls, &child));
    cr_assert(calls == 1 && shmds_row_count(child) == 0 && shmds_column_count(child) == 1);
    shmds_release(parent);
    shmds_release(child);
}

typedef struct {
    _Atomic int stuck_calls, calls, started, finished;
} race_t;

static int get_stuck(void *argument)
{
    shmds_dataset_t *parent, *child;

    CHILD_CHECK(shmds_open("parent", NULL, &parent) == SHMDS_OK);
    return (int)derive(parent, NULL, HANGS, &((race_t *)argument)->stuck_calls, &child);
}

static int wait_or_take_over(void *argument)
{
    race_t *race = argument;
    shmds_dataset_t *parent, *child;

    CHILD_CHECK(shmds_open("parent", NULL, &parent) == SHMDS_OK);
    race->started++;
    CHILD_CHECK(derive(parent, NULL, NO_FAULT, &race->calls, &child) == SHMDS_OK);
    CHILD_CHECK(counting_is_intact(child, 5));
    race->finished++;
    CHILD_CHECK(await_count(&race->finished, 3));
    shmds_release(child);
    shmds_release(parent);
    return 0;
}

Test(derive, when_the_worker_is_killed_exactly_one_of_the_waiting_callers_takes_over)
{
    race_t *race = shared_alloc(sizeof *race);
    shmds_dataset_t *parent;
    pid_t waiting[3];

    assert_ok(counting_create("parent", ROWS, 0, NULL, &parent));
    pid_t stuck = child_start(get_stuck, race);
    cr_assert(await_count(&race->stuck_calls, 2));
    for (int i = 0; i < 3; i++)
        waiting[i] = child_start(wait_or_take_over, race);
    cr_assert(await_count(&race->started, 3));
    cr_assert_eq(race->calls, 0);
    child_kill(stuck);
    for (int i = 0; i < 3; i++)
        cr_assert_eq(child_wait(waiting[i]), 0);
    cr_assert_eq(race->calls, ROWS / BATCH + 1);
    shmds_release(parent);
}
