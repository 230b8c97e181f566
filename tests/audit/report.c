#include "audit/samples.h"

#include "group/ranks.h"
#include "support/datasets.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

GROUP_SUITE(report);

#define SIZE (32 * MIB)

static shmds_memory_report_t report_on(shmds_scope_t scope, shmds_group_t *group)
{
    shmds_memory_report_t report = {.struct_size = sizeof report};

    CHILD_CHECK(shmds_memory_report(scope, group, NULL, &report) == SHMDS_OK);
    return report;
}

static bool is_about(uint64_t bytes, uint64_t wanted)
{
    return bytes >= wanted && bytes < wanted + 64 * (size_t)1024;
}

static shmds_dataset_t *create(const char *name, shmds_lifetime_t lifetime)
{
    shmds_create_options_t options = {sizeof options, .lifetime = lifetime};
    shmds_dataset_t *dataset;

    assert_ok(counting_create(name, SIZE / 8, 0, &options, &dataset));
    return dataset;
}

static shmds_dataset_t *open_and_read(void)
{
    shmds_dataset_t *dataset;

    CHILD_CHECK(shmds_open("data", NULL, &dataset) == SHMDS_OK && counting_is_intact(dataset, 0));
    return dataset;
}

static int work(void *ready)
{
    open_and_read();
    atomic_fetch_add((_Atomic int *)ready, 1);
    pause();
    return 0;
}

Test(report, eight_workers_that_read_everything_count_it_once)
{
    shmds_dataset_t *dataset = create("data", SHMDS_HELD);
    _Atomic int *ready = shared_alloc(sizeof *ready);
    pid_t workers[8];

    for (size_t i = 0; i < 8; i++)
        workers[i] = child_start(work, ready);
    cr_assert(await_count(ready, 8));
    shmds_memory_report_t host = report_on(SHMDS_SCOPE_HOST, NULL);
    cr_expect_eq(host.processes, 9);
    cr_expect_eq(host.datasets, 1);
    cr_expect(is_about(host.shared_bytes, SIZE));
    cr_expect_gt(host.rss_bytes, 8 * SIZE);
    cr_expect_geq(host.total_bytes, host.shared_bytes + host.private_bytes);
    cr_expect_leq(host.total_bytes, host.pss_bytes + MIB);
    cr_expect(is_about(host.unshared_bytes - host.total_bytes, 8 * SIZE));
    for (size_t i = 0; i < 8; i++)
        child_kill(workers[i]);
    shmds_release(dataset);
}

Test(report, a_process_counts_what_it_holds_and_the_host_what_nobody_holds_too)
{
    shmds_release(create("kept", SHMDS_PERSISTENT));
    shmds_memory_report_t before = report_on(SHMDS_SCOPE_PROCESS, NULL);
    cr_expect(before.processes == 1 && before.datasets == 0 && before.shared_bytes == 0);
    shmds_memory_report_t host = report_on(SHMDS_SCOPE_HOST, NULL);
    cr_expect(host.processes == 1 && host.datasets == 1 && is_about(host.shared_bytes, SIZE));

    unrelated_bytes(8 * MIB);
    cr_expect_gt(report_on(SHMDS_SCOPE_PROCESS, NULL).private_bytes,
                 before.private_bytes + 7 * MIB);
    assert_ok(shmds_remove("kept", NULL));
}

Test(report, a_removed_dataset_counts_while_it_is_held)
{
    shmds_dataset_t *dataset = create("data", SHMDS_HELD);

    assert_ok(shmds_remove("data", NULL));
    /* Without a name its size is that of its mapping, which takes in the header's huge page. */
    cr_expect_eq(report_on(SHMDS_SCOPE_HOST, NULL).shared_bytes, SIZE + 2 * MIB);
    shmds_release(dataset);
    cr_expect_eq(report_on(SHMDS_SCOPE_HOST, NULL).shared_bytes, 0);
}

/* Ranks 0 and 2 are on one host and rank 1 on another, and each host has the dataset. */
static void report_as_rank(uint32_t rank, uint32_t size)
{
    char folder[256];
    shmds_dataset_t *dataset = NULL;

    snprintf(folder, sizeof folder, "%s/host%u", getenv("SHMDS_DIR"), rank % 2);
    mkdir(folder, 0700);
    setenv("SHMDS_DIR", folder, 1);
    shmds_group_t *group = join();
    if (rank < 2)
        CHILD_CHECK(counting_create("data", SIZE / 8, 0, NULL, &dataset) == SHMDS_OK);
    barrier(group);
    open_and_read();
    shmds_memory_report_t report = report_on(SHMDS_SCOPE_GROUP, group), all[3];
    CHILD_CHECK(report.processes == size && report.datasets == 2);
    CHILD_CHECK(is_about(report.shared_bytes, 2 * SIZE));
    CHILD_CHECK(is_about(report.unshared_bytes - report.total_bytes, SIZE));
    CHILD_CHECK(shmds_group_allgather(group, &report, sizeof report, all, sizeof all, NULL) ==
                SHMDS_OK);
    CHILD_CHECK(memcmp(&all[(rank + 1) % size], &report, sizeof report) == 0);
    shmds_group_release(group);
}

Test(report, a_group_counts_a_dataset_once_on_each_host)
{
    ranks_run(report_as_rank, 3);
}

static void report_unless_rank_1(uint32_t rank, uint32_t size)
{
    shmds_memory_report_t report = {.struct_size = sizeof report};
    shmds_group_t *group = join();
    uint32_t all[2];

    if (rank == 1) {
        CHILD_CHECK(shmds_group_allgather(group, &size, sizeof size, all, sizeof all, NULL) ==
                    SHMDS_E_INVALID);
    } else {
        CHILD_CHECK(shmds_memory_report(SHMDS_SCOPE_GROUP, group, NULL, &report) ==
                    SHMDS_E_INVALID);
        CHILD_CHECK(strstr(shmds_last_error(), "rank 1") != NULL);
    }
    shmds_group_release(group);
}

Test(report, a_rank_that_makes_another_collective_call_is_named)
{
    ranks_run(report_unless_rank_1, 2);
}

static bool refuse(void *context, const char *stage, uint64_t done, uint64_t total)
{
    (void)context, (void)stage, (void)done, (void)total;
    return false;
}

static void report_while_rank_1_is_late(uint32_t rank, uint32_t size)
{
    shmds_memory_options_t options = {sizeof options, {.report = refuse}};
    shmds_memory_report_t report = {.struct_size = sizeof report};
    shmds_group_t *group = join();
    char returned[4096];

    (void)size;
    snprintf(returned, sizeof returned, "%s/returned", getenv("SHMDS_DIR"));
    if (rank == 0) {
        shmds_status_t status = shmds_memory_report(SHMDS_SCOPE_GROUP, group, &options, &report);
        CHILD_CHECK(mkdir(returned, 0700) == 0 && status == SHMDS_E_CANCELLED);
    } else {
        while (rmdir(returned) != 0)
            usleep(1000);
    }
    shmds_group_release(group);
}

Test(report, the_wait_for_a_late_rank_can_be_cancelled)
{
    ranks_run(report_while_rank_1_is_late, 2);
}

Test(report, wrong_arguments_are_refused)
{
    shmds_memory_report_t report = {0};

    assert_fails(shmds_memory_report(SHMDS_SCOPE_PROCESS, NULL, NULL, &report), SHMDS_E_INVALID,
                 "size");
    assert_fails(shmds_memory_report(SHMDS_SCOPE_GROUP, NULL, NULL, &report), SHMDS_E_INVALID,
                 "group");
    assert_fails(shmds_memory_report(7, NULL, NULL, &report), SHMDS_E_INVALID, "scope");
}
