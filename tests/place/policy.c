#include "place/policy.h"
#include "dataset/dataset.h"
#include "forbid.h"
#include "machine.h"
#include "place/numa_usage.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#define NODES "sys/devices/system/node/"
#define MIB   ((size_t)1 << 20)

PLACE_SUITE(policy);

/* NUMA nodes 0, 1 and 4 have CPUs and memory, 5 only CPUs, and 8 only memory. The cpuset hides 1.
 * This process runs on 5, from which 4 is the nearest. */
static void describe_uneven_host(void)
{
    machine_file("0-1,4-5,8", NODES "online");
    machine_file("0-1,4,8", NODES "has_memory");
    machine_file("0-1,4-5", NODES "has_cpu");
    machine_file("0-8191", NODES "node5/cpulist");
    machine_file("32 32 12 10 80", NODES "node5/distance");
    machine_file("Name:\tx\nMems_allowed:\t111\nMems_allowed_list:\t0,4,8",
                 "proc/thread-self/status");
}

static smd_set_text_t nodes_of(const char *text)
{
    smd_policy_t policy;
    smd_set_t nodes = {0};

    assert_ok(smd_policy_choose(text, &policy));
    for (uint32_t i = 0; i < policy.node_count; i++)
        smd_set_add(&nodes, policy.nodes[i]);
    return smd_set_text(&nodes);
}

static void assert_nodes(const char *policy, const char *list)
{
    smd_set_text_t found = nodes_of(policy);

    cr_assert_str_eq(found.text, list);
}

static shmds_status_t create(const char *numa, shmds_dataset_t **out)
{
    static const uint8_t values[] = {3, 1, 4};
    shmds_column_spec_t column = {sizeof column, .name = "x", .dtype = "uint8", .data = values};
    shmds_create_options_t options = {sizeof options, .numa = numa};

    return shmds_create("placed", sizeof values, &column, 1, &options, out);
}

Test(policy, a_set_survives_the_kernels_list_notation)
{
    smd_set_t set = smd_set_parse("0-2,63-64,8191-99999999999\n"), many = {0};

    assert_set(&set, "0-2,63-64,8191");
    cr_assert_eq(smd_set_count(&set), 6);
    for (uint32_t member = 0; member < SMD_SET_SIZE; member += 2)
        smd_set_add(&many, member);
    smd_set_text_t cut = smd_set_text(&many);
    cr_assert_str_eq(cut.text + strlen(cut.text) - 4, ",...");
}

Test(policy, auto_and_mirror_use_the_allowed_numa_nodes_that_have_memory_and_cpus)
{
    describe_uneven_host();
    assert_nodes(NULL, "0,4");
    assert_nodes("auto", "0,4");
    assert_nodes("mirror", "0,4");
    assert_nodes("8", "8");
}

Test(policy, local_on_a_numa_node_without_memory_takes_the_nearest_with_some)
{
    describe_uneven_host();
    assert_nodes("local", "4");
}

Test(policy, the_nearest_mirror_is_the_one_near_most_of_the_cpus)
{
    const uint32_t mirrors[] = {0, 2, UINT32_MAX};
    smd_set_t mostly_0 = smd_set_parse("8000-8002"), mostly_2 = smd_set_parse("8001-8003");

    machine_file("0,2", NODES "online");
    machine_file("8000-8001", NODES "node0/cpulist");
    machine_file("8002-8003", NODES "node2/cpulist");
    machine_file("10 20", NODES "node0/distance");
    machine_file("20 10", NODES "node2/distance");
    cr_assert_eq(smd_numa_nearest(mirrors, 3, &mostly_0), 0);
    cr_assert_eq(smd_numa_nearest(mirrors, 3, &mostly_2), 1);
}

Test(policy, an_unknown_policy_is_an_error_that_lists_the_valid_ones)
{
    static const char *const wrong[] = {"interleave", "", "-1", "0x0", "0 ", "Auto", "0,4"};
    shmds_dataset_t *dataset;

    describe_uneven_host();
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++)
        assert_fails(create(wrong[i], &dataset), SHMDS_E_INVALID,
                     "not a NUMA policy; use auto, mirror, local or one of the NUMA nodes 0,4,8");
    cr_assert_eq(segment_file_count(), 0);
}

Test(policy, a_missing_numa_node_is_an_error_that_says_why_and_lists_the_valid_ones)
{
    shmds_dataset_t *dataset;

    describe_uneven_host();
    assert_fails(create("2", &dataset), SHMDS_E_INVALID, "node 2 does not exist; use auto");
    assert_fails(create("4294967296", &dataset), SHMDS_E_INVALID, "does not exist");
    assert_fails(create("5", &dataset), SHMDS_E_INVALID, "node 5 has no memory");
    assert_fails(create("1", &dataset), SHMDS_E_INVALID, "outside this process's cpuset");
    assert_fails(create("1", &dataset), SHMDS_E_INVALID, "NUMA nodes 0,4,8");
    cr_assert_eq(segment_file_count(), 0);
}

Test(policy, every_mirror_needs_room_on_its_own_numa_node_and_auto_does_not)
{
    smd_policy_t mirror, spread;

    describe_uneven_host();
    machine_file("Node 0 MemFree: 900000 kB", NODES "node0/meminfo");
    machine_file("Node 4 MemFree: 1024 kB\nNode 4 Inactive(file): 2048 kB", NODES "node4/meminfo");
    assert_ok(smd_policy_choose("mirror", &mirror));
    assert_ok(smd_policy_choose("auto", &spread));
    assert_ok(smd_policy_check_room(&mirror, "train", 3 * MIB));
    assert_fails(smd_policy_check_room(&mirror, "train", 4 * MIB), SHMDS_E_NO_MEMORY,
                 "needs 4 MiB on NUMA node 4, which has 3 MiB");
    assert_ok(smd_policy_check_room(&spread, "train", 4 * MIB));
}

static int create_without_mbind(void *unused)
{
    static const char *const explicit[] = {"mirror", "local"};
    shmds_dataset_t *dataset;
    shmds_view_t *view;

    (void)unused;
    CHILD_CHECK(forbid_numa_calls());
    for (size_t i = 0; i < sizeof explicit / sizeof *explicit; i++) {
        CHILD_CHECK(create(explicit[i], &dataset) == SHMDS_E_UNSUPPORTED);
        CHILD_CHECK(strstr(shmds_last_error(), "--cap-add SYS_NICE") != NULL);
        CHILD_CHECK(segment_file_count() == 0);
    }
    CHILD_CHECK(create("auto", &dataset) == SHMDS_OK && dataset->directory->mirrors.refused);
    CHILD_CHECK(shmds_view(dataset, "x", &view) == SHMDS_OK);
    CHILD_CHECK(memcmp(shmds_view_data(view), "\3\1\4", 3) == 0);
    shmds_view_release(view);
    shmds_release(dataset);
    return 0;
}

Test(policy, where_mbind_is_forbidden_auto_carries_on_and_an_explicit_policy_fails)
{
    cr_assert_eq(child_wait(child_start(create_without_mbind, NULL)), 0);
}

Test(policy, threads_go_near_the_data_but_never_leave_their_binding)
{
    smd_set_t allowed = smd_cpus_allowed();
    char one[16];

    snprintf(one, sizeof one, "%u", smd_set_next(&allowed, 0));
    machine_file(one, NODES "node0/cpulist");
    machine_file("8191", NODES "node1/cpulist");
    smd_set_t near = smd_cpus_near(0), barred = smd_cpus_near(1), any = smd_cpus_near(UINT32_MAX);
    cr_assert_eq(smd_set_count(&near), 1);
    cr_assert_arr_eq(&barred, &allowed, sizeof allowed);
    cr_assert_arr_eq(&any, &allowed, sizeof allowed);
}

static uint64_t usage_total(int fd)
{
    smd_numa_usage_t usage;
    uint64_t total = 0;

    smd_set_t with_memory = smd_numa_nodes("has_memory");
    assert_ok(smd_numa_usage_measure(fd, 2 * MIB, &with_memory, &usage));
    for (uint32_t node = 0; node < usage.node_limit; node++)
        total += usage.bytes[node];
    return total;
}

Test(policy, a_usage_counts_the_pages_that_exist_and_fills_no_hole)
{
    static const char block[1 << 16] = {1};
    struct stat before, after;
    int fd = memfd_create("sparse N0=9", 0);

    if (access("/proc/self/numa_maps", R_OK) != 0)
        skip_test("this kernel has no NUMA support");
    for (off_t at = 0; at < (off_t)(2048 * MIB); at += 700 * MIB)
        cr_assert_eq(pwrite(fd, block, sizeof block, at), sizeof block);
    cr_assert_eq(ftruncate(fd, 2048 * MIB), 0);
    cr_assert_eq(fstat(fd, &before), 0);
    cr_assert_eq(usage_total(fd), (uint64_t)before.st_blocks * 512);
    machine_file("0-1", NODES "has_memory"); /* which makes it ask page by page */
    cr_assert_eq(usage_total(fd), (uint64_t)before.st_blocks * 512);
    cr_assert_eq(fstat(fd, &after), 0);
    cr_assert_eq(after.st_blocks, before.st_blocks);
    close(fd);
}

Test(policy, a_usage_counts_reserved_pages_that_nobody_has_written_behind_a_sparse_head)
{
    struct stat file;
    int fd = memfd_create("reserved", 0);
    struct sysinfo host;

    if (access("/proc/self/numa_maps", R_OK) != 0)
        skip_test("this kernel has no NUMA support");
    if (sysinfo(&host) != 0 || host.freeswap != host.totalswap)
        skip_test("while swap is in use only written pages are counted");
    machine_file("0-1", NODES "has_memory");
    cr_assert_eq(write(fd, "head", 4), 4);
    cr_assert_eq(posix_fallocate(fd, 2 * MIB, 4 * MIB), 0);
    cr_assert_eq(fstat(fd, &file), 0);
    cr_assert_eq(usage_total(fd), (uint64_t)file.st_blocks * 512);
    close(fd);
}
