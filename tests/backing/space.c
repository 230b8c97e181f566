#include "backing/announce.h"
#include "base/memory.h"
#include "base/system.h"
#include "support/datasets.h"
#include "support/support.h"

#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

SHMDS_SUITE(space);

#define MIB_ROWS (((uint64_t)1 << 20) / sizeof(uint64_t))
#define SKIPPED  77

/* In a mount namespace, which ends with the child. */
static bool mount_folder(const char *options)
{
    return unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
           mount("tmpfs", getenv("SHMDS_DIR"), "tmpfs", 0, options) == 0;
}

static void run_mounted(int (*body)(void *))
{
    int result = child_wait(child_start(body, NULL));

    if (result == SKIPPED)
        skip_test("mounting a tmpfs needs root");
    cr_assert_eq(result, 0);
}

static int overfill(void *unused)
{
    shmds_dataset_t *dataset;

    (void)unused;
    if (!mount_folder("size=64m"))
        return SKIPPED;
    CHILD_CHECK(counting_create("big", 256 * MIB_ROWS, 1, NULL, &dataset) == SHMDS_E_NO_SPACE);
    CHILD_CHECK(strstr(shmds_last_error(), "needs 256 MiB") != NULL);
    CHILD_CHECK(strstr(shmds_last_error(), "has 64 MiB free") != NULL);
    CHILD_CHECK(strstr(shmds_last_error(), "--shm-size") &&
                strstr(shmds_last_error(), "SHMDS_DIR"));
    CHILD_CHECK(segment_file_count() == 0);
    CHILD_CHECK(counting_create("fits", 63 * MIB_ROWS, 1, NULL, &dataset) == SHMDS_OK);
    CHILD_CHECK(counting_is_intact(dataset, 1));
    return 0;
}

Test(space, a_small_folder_is_an_error_with_both_sizes_and_the_ways_out)
{
    run_mounted(overfill);
}

static shmds_status_t append_mebibytes(int count, int *done, shmds_dataset_t **out)
{
    static uint8_t block[1 << 20];
    shmds_column_spec_t column = {sizeof column, "x", "uint8", .data = block};
    shmds_draft_t *draft = NULL;
    shmds_status_t status = shmds_draft_begin(NULL, NULL, &draft);

    for (*done = 0; *done < count && status == SHMDS_OK; ++*done)
        status = shmds_draft_append(draft, sizeof block, &column, 1);
    if (status == SHMDS_OK)
        status = shmds_draft_seal(draft, out);
    shmds_draft_release(draft);
    return status;
}

static int append_too_much(void *unused)
{
    shmds_dataset_t *dataset;
    int done;

    (void)unused;
    if (!mount_folder("size=64m"))
        return SKIPPED;
    CHILD_CHECK(append_mebibytes(256, &done, &dataset) == SHMDS_E_NO_SPACE && done < 100);
    CHILD_CHECK(append_mebibytes(60, &done, &dataset) == SHMDS_OK);
    return 0;
}

Test(space, appending_stops_soon_after_the_folder_is_too_small)
{
    run_mounted(append_too_much);
}

/* As another program would, which announces nothing. */
static bool take_the_space(void *unused, const char *stage, uint64_t done, uint64_t total)
{
    (void)unused, (void)total;
    if (strcmp(stage, "reserving") == 0 && done == 0) {
        int fd = open(segment_path("rival"), O_RDWR | O_CREAT | O_CLOEXEC, 0600);

        CHILD_CHECK(posix_fallocate(fd, 0, 40 << 20) == 0);
    }
    return true;
}

static int lose_the_race(void *unused)
{
    shmds_dataset_t *dataset;
    shmds_create_options_t options = {.struct_size = sizeof options,
                                      .progress = {take_the_space, NULL}};

    (void)unused;
    if (!mount_folder("size=64m"))
        return SKIPPED;
    CHILD_CHECK(counting_create("late", 40 * MIB_ROWS, 1, &options, &dataset) == SHMDS_E_NO_SPACE);
    CHILD_CHECK(segment_file_count() == 1);
    return 0;
}

Test(space, space_that_goes_after_the_check_is_an_error_too)
{
    run_mounted(lose_the_race);
}

static int exceed_the_host(void *unused)
{
    shmds_dataset_t *dataset;

    (void)unused;
    if (!mount_folder("size=0"))
        return SKIPPED;
    CHILD_CHECK(counting_create("big", MIB_ROWS << 28, 1, NULL, &dataset) == SHMDS_E_NO_MEMORY);
    CHILD_CHECK(strstr(shmds_last_error(), "needs 256 TiB") != NULL);
    CHILD_CHECK(segment_file_count() == 0);
    return 0;
}

Test(space, more_than_the_host_has_is_refused_in_a_folder_without_a_limit)
{
    run_mounted(exceed_the_host);
}

Test(space, a_file_size_limit_is_an_error_and_not_a_signal)
{
    shmds_dataset_t *dataset;

    cr_assert_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, 1 << 20}), 0);
    assert_fails(counting_create("a", 2 * MIB_ROWS, 1, NULL, &dataset), SHMDS_E_NO_SPACE,
                 "ulimit -f");
    cr_assert_eq(segment_file_count(), 0);
}

Test(space, every_page_exists_before_the_first_write)
{
    shmds_column_spec_t column = {.struct_size = sizeof column, .name = "x", .dtype = "uint8"};
    shmds_draft_t *draft;
    struct stat file;

    assert_ok(shmds_build("a", 5 << 20, &column, 1, NULL, &draft));
    cr_assert_eq(stat(segment_path("a"), &file), 0);
    cr_assert_geq(file.st_blocks * 512, 5 << 20);
    cr_assert_leq(file.st_blocks * 512, (5 << 20) + (2 << 20));
    shmds_draft_release(draft);
    cr_assert_eq(segment_file_count(), 0);
}

static bool kernel_collapses_shared_memory(void)
{
    const size_t huge = 2 << 20;
    const int collapse = 25; /* MADV_COLLAPSE */
    int fd = memfd_create("probe", 0);
    uint8_t *area = mmap(NULL, 2 * huge, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint8_t *aligned = area + -(uintptr_t)area % huge;

    cr_assert(ftruncate(fd, (off_t)huge) == 0 && write(fd, "x", 1) == 1);
    cr_assert_eq(mmap(aligned, huge, PROT_READ, MAP_SHARED | MAP_FIXED, fd, 0), aligned);
    bool collapsed = madvise(aligned, huge, collapse) == 0;
    munmap(area, 2 * huge);
    close(fd);
    return collapsed;
}

Test(space, readers_map_a_large_column_with_huge_pages)
{
    shmds_dataset_t *dataset;
    uint64_t huge = 0;
    char text[4096];

    if (!kernel_collapses_shared_memory())
        skip_test("this kernel has no MADV_COLLAPSE for shared memory (Linux 6.1)");
    assert_ok(counting_create("a", 17 * MIB_ROWS, 1, NULL, &dataset));
    cr_assert(counting_is_intact(dataset, 1));
    cr_assert(smd_read_text(text, sizeof text, "/proc/self/smaps_rollup"));
    cr_assert(smd_text_field(text, "ShmemPmdMapped:", &huge));
    cr_assert_eq(huge, 16 << 20);
    shmds_release(dataset);
}

static bool cancel(void *context, const char *stage, uint64_t done, uint64_t total)
{
    (void)context, (void)stage, (void)total;
    return done == 0;
}

Test(space, reserving_can_be_cancelled_and_leaves_nothing)
{
    shmds_create_options_t options = {.struct_size = sizeof options, .progress = {cancel, NULL}};
    shmds_dataset_t *dataset;

    assert_fails(counting_create("a", 80 * MIB_ROWS, 1, &options, &dataset), SHMDS_E_CANCELLED,
                 "reserving");
    cr_assert_eq(segment_file_count(), 0);
}

/* A cgroup below this process's own, in the memory hierarchy of version 1. The virtual machines
 * cover version 2, where a cgroup with processes cannot hand the controller down. */
static bool make_cgroup(char *folder, size_t size)
{
    char text[4096];

    cr_assert(smd_read_text(text, sizeof text, "/proc/self/cgroup"));
    char *own = strstr(text, ":memory:");
    if (own == NULL)
        return false;
    own += strlen(":memory:");
    snprintf(folder, size, "/sys/fs/cgroup/memory%.*s/shmds-test-%d", (int)strcspn(own, "\n"), own,
             getpid());
    return mkdir(folder, 0700) == 0;
}

static void write_setting(const char *folder, const char *file, const char *value)
{
    char path[1200];

    snprintf(path, sizeof path, "%s/%s", folder, file);
    FILE *setting = fopen(path, "w");
    CHILD_CHECK(setting != NULL && fputs(value, setting) >= 0 && fclose(setting) == 0);
}

static void run_with_cgroup(int (*body)(void *folder))
{
    char folder[1024];

    if (!make_cgroup(folder, sizeof folder))
        skip_test("needs root and a memory cgroup of version 1");
    int result = child_wait(child_start(body, folder));
    rmdir(folder);
    cr_assert_eq(result, 0);
}

static int exceed_the_cgroup(void *folder)
{
    shmds_dataset_t *first, *second;

    write_setting(folder, "memory.limit_in_bytes", "256M");
    write_setting(folder, "cgroup.procs", "0");
    CHILD_CHECK(counting_create("a", 300 * MIB_ROWS, 1, NULL, &first) == SHMDS_E_NO_MEMORY);
    CHILD_CHECK(strstr(shmds_last_error(), "limit of 256 MiB") != NULL);
    CHILD_CHECK(append_mebibytes(300, &(int){0}, &first) == SHMDS_E_NO_MEMORY);
    CHILD_CHECK(append_mebibytes(210, &(int){0}, &first) == SHMDS_OK); /* never held twice */
    shmds_release(first);
    CHILD_CHECK(counting_create("a", 32 * MIB_ROWS, 1, NULL, &first) == SHMDS_OK);
    CHILD_CHECK(counting_create("b", 230 * MIB_ROWS, 1, NULL, &second) == SHMDS_E_NO_MEMORY);
    return 0;
}

/* Version 2's files, in a /proc of our own making. */
static int read_a_throttled_cgroup(void *unused)
{
    (void)unused;
    if (!mount_folder(""))
        return SKIPPED;
    CHILD_CHECK(mount("tmpfs", "/proc", "tmpfs", 0, "") == 0);
    CHILD_CHECK(mkdir(SMD_OWN_PROC, 0700) == 0 && mkdir("/proc/job", 0700) == 0);
    write_setting(SMD_OWN_PROC, "cgroup", "0::/job\n");
    write_setting(SMD_OWN_PROC, "mountinfo", "1 1 0:1 / /proc rw - cgroup2 cgroup2 rw\n");
    write_setting("/proc/job", "memory.max", "max\n");
    write_setting("/proc/job", "memory.high", "1000\n");
    write_setting("/proc/job", "memory.current", "900\n");
    write_setting("/proc/job", "memory.stat",
                  "shmem 300\ninactive_file 1\nactive_file 20\nslab_reclaimable 400\n");
    smd_room_t room = smd_cgroup_room();
    CHILD_CHECK(room.limit == 1000 && room.room == 521);
    write_setting("/proc/job", "memory.max", "800\n");
    CHILD_CHECK(smd_cgroup_room().room == 321);
    CHILD_CHECK(umount("/proc") == 0);
    return 0;
}

Test(space, the_lower_of_a_cgroups_two_limits_counts_and_its_caches_are_free)
{
    run_mounted(read_a_throttled_cgroup);
}

Test(space, more_than_the_cgroup_allows_is_refused_before_the_oom_killer_acts)
{
    run_with_cgroup(exceed_the_cgroup);
    cr_assert_eq(segment_file_count(), 0);
}

/* ---- Builders at the same time -------------------------------------------------------------- */

typedef struct {
    const char *cgroup; /* to join, or NULL */
    uint64_t mebibytes;
    int builders;
    _Atomic int ready, reserving, done;
} contest_t;

/* Holds a builder at the start of its reservation until all have got that far, or are waiting. */
static bool meet_the_others(void *context, const char *stage, uint64_t done, uint64_t total)
{
    static bool has_met;
    contest_t *contest = context;

    (void)done, (void)total;
    contest->reserving += !has_met;
    if (!has_met && strcmp(stage, "reserving") == 0)
        CHILD_CHECK(await_count(&contest->reserving, contest->builders));
    has_met = true;
    return true;
}

static int compete(void *context)
{
    contest_t *contest = context;
    shmds_create_options_t options = {sizeof options, .progress = {meet_the_others, contest}};
    shmds_column_spec_t column = {sizeof column, .name = "x", .dtype = "uint8"};
    shmds_draft_t *draft;

    if (contest->cgroup != NULL)
        write_setting(contest->cgroup, "cgroup.procs", "0");
    contest->ready++;
    CHILD_CHECK(await_count(&contest->ready, contest->builders));
    shmds_status_t status =
        shmds_build(NULL, contest->mebibytes << 20, &column, 1, &options, &draft);
    meet_the_others(contest, "", 0, 0);
    contest->done++;
    CHILD_CHECK(await_count(&contest->done, contest->builders));
    return (int)status;
}

/* How many builders succeed. The others must fail with `refusal`. */
static int count_winners(contest_t settings, shmds_status_t refusal)
{
    contest_t *contest = shared_alloc(sizeof *contest);
    pid_t children[8];
    int winners = 0;

    *contest = settings;
    for (int i = 0; i < settings.builders; i++)
        children[i] = child_start(compete, contest);
    for (int i = 0; i < settings.builders; i++) {
        int status = child_wait(children[i]);

        CHILD_CHECK(status == SHMDS_OK || status == (int)refusal);
        winners += status == SHMDS_OK;
    }
    return winners;
}

static int compete_for_a_folder(void *unused)
{
    (void)unused;
    if (!mount_folder("size=300m"))
        return SKIPPED;
    for (int round = 0; round < 3; round++)
        CHILD_CHECK(count_winners((contest_t){NULL, 200, .builders = 2}, SHMDS_E_NO_SPACE) == 1);
    CHILD_CHECK(count_winners((contest_t){NULL, 80, .builders = 8}, SHMDS_E_NO_SPACE) == 3);
    CHILD_CHECK(count_winners((contest_t){NULL, 30, .builders = 8}, SHMDS_E_NO_SPACE) == 8);
    return 0;
}

Test(space, of_builders_at_the_same_time_as_many_succeed_as_the_folder_has_room_for)
{
    run_mounted(compete_for_a_folder);
}

static int compete_for_a_cgroup(void *folder)
{
    write_setting(folder, "memory.limit_in_bytes", "200M");
    for (int round = 0; round < 3; round++)
        CHILD_CHECK(count_winners((contest_t){folder, 100, .builders = 2}, SHMDS_E_NO_MEMORY) == 1);
    return 0;
}

Test(space, of_two_builders_in_a_cgroup_with_room_for_one_the_other_is_refused_and_not_killed)
{
    run_with_cgroup(compete_for_a_cgroup);
}

static int compete_behind_a_stopped_builder(void *unused)
{
    smd_announcement_t stopped;

    (void)unused;
    if (!mount_folder("size=300m"))
        return SKIPPED;
    CHILD_CHECK(smd_announce(getenv("SHMDS_DIR"), 250 << 20, &stopped) == SHMDS_OK);
    CHILD_CHECK(count_winners((contest_t){NULL, 200, .builders = 2}, SHMDS_E_NO_SPACE) == 1);
    return 0;
}

Test(space, builders_stop_waiting_for_one_that_makes_no_progress_but_still_see_each_other)
{
    run_mounted(compete_behind_a_stopped_builder);
}

static uint64_t announced(const smd_announcement_t *own, const smd_announcements_t *earlier)
{
    smd_announcements_t now;

    smd_announcements_read(own, &now);
    return smd_announcements_sum(&now, earlier);
}

Test(space, announcements_add_up_and_fall_as_they_are_lowered_and_ended)
{
    const uint64_t mebibyte = 1 << 20;
    smd_announcements_t none = {0}, before;
    smd_announcement_t each[20], own;

    assert_ok(smd_announce(getenv("SHMDS_DIR"), 1000 * mebibyte, &own));
    for (size_t i = 0; i < 20; i++)
        assert_ok(smd_announce(getenv("SHMDS_DIR"), 10 * mebibyte - 1, &each[i]));
    cr_assert_eq(announced(&own, &none), 200 * mebibyte);
    smd_announcements_read(&own, &before);
    smd_announcement_lower(&each[0], mebibyte - 1);
    cr_assert_eq(announced(&own, &before), mebibyte); /* the one that has made progress */
    cr_assert_eq(announced(&own, &none), 191 * mebibyte);
    for (size_t i = 0; i < 20; i++)
        smd_announcement_end(&each[i]);
    cr_assert_eq(announced(&own, &none), 0);
    smd_announcement_end(&own);
}
