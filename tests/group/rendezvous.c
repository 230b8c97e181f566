#include "base/system.h"
#include "base/wait.h"
#include "group/ranks.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

GROUP_SUITE(rendezvous);

static void check_ranks(shmds_group_t *group, uint32_t salt)
{
    uint32_t mine = shmds_group_rank(group) + salt, all[256];

    CHILD_CHECK(shmds_group_allgather(group, &mine, sizeof mine, all, sizeof all, NULL) ==
                SHMDS_OK);
    for (uint32_t rank = 0; rank < shmds_group_size(group); rank++)
        CHILD_CHECK(all[rank] == rank + salt);
}

static void join_and_leave(uint32_t rank, uint32_t size)
{
    shmds_group_t *group = join();

    CHILD_CHECK(shmds_group_rank(group) == rank && shmds_group_size(group) == size);
    check_ranks(group, 0);
    shmds_group_release(group);
}

static void join_many(uint32_t rank, uint32_t size)
{
    shmds_group_t *kept[3];

    for (int i = 0; i < 3; i++) {
        kept[i] = join();
        join_and_leave(rank, size);
    }
    for (uint32_t i = 0; i < 3; i++) {
        check_ranks(kept[i], i);
        shmds_group_release(kept[i]);
    }
}

Test(rendezvous, groups_can_follow_each_other_and_live_side_by_side)
{
    ranks_run(join_many, 4);
    cr_assert_eq(rendezvous_file_count(), 0);
}

static void join_by_halves(uint32_t rank, uint32_t size)
{
    shmds_group_options_t options = {sizeof options, rank / 2, size / 2,
                                     .tag = rank % 2 ? "odd" : "even"};
    shmds_group_t *group;

    CHILD_CHECK(shmds_group_join(&options, &group) == SHMDS_OK);
    check_ranks(group, rank % 2 * 100);
    shmds_group_release(group);
}

Test(rendezvous, groups_with_different_tags_join_at_once_without_mixing)
{
    ranks_run(join_by_halves, 6);
    cr_assert_eq(rendezvous_file_count(), 0);
}

static size_t count_matches(const char *pattern, void (*visit)(const char *path))
{
    glob_t found = {0};

    glob(scratch_path(pattern), 0, NULL, &found);
    size_t count = found.gl_pathc;
    for (size_t i = 0; visit != NULL && i < count; i++)
        visit(found.gl_pathv[i]);
    globfree(&found);
    return count;
}

static void await_match(const char *pattern)
{
    while (count_matches(pattern, NULL) == 0)
        sleep_for(0.002);
}

static void assert_private(const char *path)
{
    struct stat status;

    if (lstat(path, &status) == 0) /* rank 0 may have read and removed it */
        cr_assert_eq(status.st_mode & 07777, S_ISDIR(status.st_mode) ? 0700 : 0600, "%s", path);
}

/* Kills ranks 0 and 2 of three while they wait for rank 1. */
static void crash_while_joining(void)
{
    pid_t first = rank_start(join_and_leave, 0, 3), last = rank_start(join_and_leave, 2, 3);

    await_match("meet/*/0.2");
    child_kill(first);
    child_kill(last);
}

Test(rendezvous, files_are_private_whatever_the_umask)
{
    umask(0);
    crash_while_joining();
    cr_assert_eq(count_matches("meet/*", assert_private), 2);
    cr_assert_eq(count_matches("meet/*/*", assert_private), 3);
}

Test(rendezvous, the_files_of_a_crashed_join_are_ignored_and_removed)
{
    crash_while_joining();
    pid_t second = rank_start(join_and_leave, 1, 3), third = rank_start(join_and_leave, 2, 3);
    await_match("meet/*/0.1"); /* both have followed the stale pointer file */
    await_match("meet/*/end");
    cr_assert_eq(child_wait(rank_start(join_and_leave, 0, 3)), 0);
    cr_assert(child_wait(second) == 0 && child_wait(third) == 0);
    cr_assert_eq(rendezvous_file_count(), 0);
}

static void scribble(const char *path)
{
    int fd = open(path, O_WRONLY | O_TRUNC);

    if (fd >= 0) {
        cr_assert(smd_write_at(fd, "../\xff\0", 5, 0));
        close(fd);
    }
}

Test(rendezvous, a_damaged_call_is_ignored)
{
    crash_while_joining();
    count_matches("meet/*", scribble);
    ranks_run(join_and_leave, 3);
}

static void join_and_die(uint32_t rank, uint32_t size)
{
    (void)rank, (void)size;
    barrier(join());
    _exit(0);
}

static void age(const char *path)
{
    struct timespec then = {.tv_sec = time(NULL) - 25 * 60 * 60};

    cr_assert_eq(utimensat(AT_FDCWD, path, (struct timespec[]){then, then}, AT_SYMLINK_NOFOLLOW),
                 0);
}

Test(rendezvous, the_session_of_a_killed_job_is_swept_once_nothing_in_it_is_recent)
{
    ranks_run(join_and_die, 2);
    close(creat(scratch_path("meet/notes"), 0600));
    count_matches("meet/*", age);
    ranks_run(join_and_leave, 2);
    cr_assert_eq(rendezvous_file_count(), 2);
    count_matches("meet/*/*", age);
    ranks_run(join_and_leave, 2);
    cr_assert(rendezvous_file_count() == 1 && count_matches("meet/notes", NULL) == 1);
}

Test(rendezvous, the_probe_of_a_killed_join_is_swept_once_it_is_old)
{
    setenv("SHMDS_DIR", scratch_path("."), 1);
    cr_assert_eq(symlink("0", scratch_path("shmds-probe-old")), 0);
    age(scratch_path("shmds-probe-old"));
    cr_assert_eq(symlink("0", scratch_path("shmds-probe-new")), 0);
    ranks_run(join_and_leave, 2);
    cr_assert(count_matches("shmds-probe-*", NULL) == 1 && count_matches("*-new", NULL) == 1);
}

static uint32_t odd_one; /* the rank that misbehaves */

/* Joins under the default timeout first, since a busy machine may be slow to start the ranks. */
static shmds_group_t *join_with_timeout(const char *seconds)
{
    shmds_group_release(join());
    setenv("SHMDS_TIMEOUT", seconds, 1);
    return join();
}

static void outlive_a_rank(uint32_t rank, uint32_t size)
{
    shmds_group_t *group = join_with_timeout("1.5");
    char silent[] = "rank ? has been silent for 1.5 s";

    (void)size;
    if (rank == odd_one)
        raise(SIGKILL);
    silent[5] = (char)('0' + odd_one);
    CHECK_FAILS(shmds_group_allgather(group, NULL, 0, NULL, 0, NULL), SHMDS_E_PEER, silent);
    CHECK_FAILS(shmds_group_allgather(group, NULL, 0, NULL, 0, NULL), SHMDS_E_PEER, "earlier");
    shmds_group_release(group);
}

static void kill_rank(uint32_t victim)
{
    pid_t children[4];

    odd_one = victim;
    for (uint32_t rank = 0; rank < 4; rank++)
        children[rank] = rank_start(outlive_a_rank, rank, 4);
    for (uint32_t rank = 0; rank < 4; rank++)
        cr_assert_eq(child_wait(children[rank]), rank == victim ? 128 + SIGKILL : 0);
    cr_assert_eq(rendezvous_file_count(), 0);
}

Test(rendezvous, a_killed_rank_is_named_to_all_and_nothing_is_left, .timeout = 25)
{
    kill_rank(2);
}

Test(rendezvous, a_killed_rank_0_is_named_to_all_and_nothing_is_left, .timeout = 25)
{
    kill_rank(0);
}

static void dawdle(uint32_t rank, uint32_t size)
{
    shmds_group_t *group = join_with_timeout("1.5");

    /* Rank 1 waits for rank 0, which then waits for the last. */
    sleep_for(rank == 0 ? 2 : rank == size - 1 ? 4 : 0);
    check_ranks(group, 0);
    shmds_group_release(group);
}

Test(rendezvous, a_live_rank_is_waited_for_beyond_the_timeout)
{
    ranks_run(dawdle, 3);
}

static void leave_early(uint32_t rank, uint32_t size)
{
    shmds_group_t *group = join_with_timeout("1000");

    (void)size;
    if (rank != odd_one)
        CHECK_FAILS(shmds_group_allgather(group, NULL, 0, NULL, 0, NULL), SHMDS_E_PEER, "has left");
    shmds_group_release(group);
}

Test(rendezvous, a_rank_that_has_left_is_not_waited_for, .timeout = 60)
{
    for (odd_one = 0; odd_one < 2; odd_one++)
        ranks_run(leave_early, 3);
    cr_assert_eq(rendezvous_file_count(), 0);
}

static bool refuse(void *context, const char *stage, uint64_t done, uint64_t total)
{
    (void)context, (void)stage, (void)done, (void)total;
    return false;
}

static void cancel_a_wait(uint32_t rank, uint32_t size)
{
    shmds_group_t *group = join();
    shmds_progress_t progress = {.report = refuse};

    (void)size;
    if (rank == 1) {
        CHECK_FAILS(shmds_group_allgather(group, NULL, 0, NULL, 0, &progress), SHMDS_E_CANCELLED,
                    "waiting");
    } else {
        await_match("meet/*/end");
        /* Rank 1 had sent its message, so this call may succeed; the next cannot. */
        shmds_group_allgather(group, NULL, 0, NULL, 0, NULL);
        CHECK_FAILS(shmds_group_allgather(group, NULL, 0, NULL, 0, NULL), SHMDS_E_PEER,
                    "rank 1 ended the group: cancelled");
    }
    shmds_group_release(group);
}

Test(rendezvous, a_rank_that_cancels_ends_the_group_with_that_reason)
{
    ranks_run(cancel_a_wait, 3);
    cr_assert_eq(rendezvous_file_count(), 0);
}

Test(rendezvous, a_rank_that_never_comes_is_named_with_the_folder)
{
    shmds_group_options_t options = {sizeof options, .size = 2};
    shmds_group_t *group;

    setenv("SHMDS_TIMEOUT", "0.1", 1);
    assert_fails(shmds_group_join(&options, &group), SHMDS_E_PEER, "meet: rank 1 of 2 has not");
    options.rank = 1;
    assert_fails(shmds_group_join(&options, &group), SHMDS_E_PEER, "meet: rank 0 of 2 has not");
    cr_assert_eq(rendezvous_file_count(), 0);
}

static void fail_to_join(uint32_t rank, uint32_t size)
{
    shmds_group_t *group;

    (void)rank, (void)size;
    CHILD_CHECK(shmds_group_join(NULL, &group) == SHMDS_E_PEER);
    CHILD_CHECK(rank != 0 || strstr(shmds_last_error(), "two processes claim this rank") != NULL);
}

Test(rendezvous, two_processes_with_one_rank_fail_the_join)
{
    pid_t children[] = {rank_start(fail_to_join, 0, 3), rank_start(fail_to_join, 1, 3),
                        rank_start(fail_to_join, 1, 3)};

    for (int i = 0; i < 3; i++)
        cr_assert_eq(child_wait(children[i]), 0);
    cr_assert_eq(rendezvous_file_count(), 0);
}

static int use_parents_group(void *group)
{
    CHECK_FAILS(shmds_group_allgather(group, NULL, 0, NULL, 0, NULL), SHMDS_E_INVALID, "forked");
    shmds_group_release(group);
    return 0;
}

static void fork_a_child(uint32_t rank, uint32_t size)
{
    shmds_group_t *group = join();

    (void)rank, (void)size;
    CHILD_CHECK(child_wait(child_start(use_parents_group, group)) == 0);
    CHILD_CHECK(count_matches("meet/*/heartbeat.*", NULL) == 2);
    check_ranks(group, 0);
    shmds_group_release(group);
}

Test(rendezvous, a_forked_child_neither_speaks_nor_leaves_for_its_parent)
{
    ranks_run(fork_a_child, 2);
}

static uint64_t bytes_moved(void)
{
    char text[512];
    uint64_t read = 0, written = 0;

    CHILD_CHECK(smd_read_text(text, sizeof text, "/proc/thread-self/io"));
    CHILD_CHECK(smd_text_field(text, "rchar:", &read) && smd_text_field(text, "wchar:", &written));
    return read + written;
}

/* The kernel counts the bytes. Three rounds take 112 for each rank, which rank 0 reads and then
 * writes; the rest is for heartbeats. Anything quadratic would take 256 times as much. */
static void count_work(uint32_t rank, uint32_t size)
{
    uint64_t before = bytes_moved();
    shmds_group_t *group = join();
    uint64_t moved = bytes_moved() - before;

    CHILD_CHECK(moved >= 100 * size && moved <= (rank == 0 ? 600 : 300) * size);
    CHILD_CHECK(shmds_group_local_rank(group) == rank && shmds_group_local_size(group) == size);
    check_ranks(group, 0);
    shmds_group_release(group);
}

Test(rendezvous, joining_256_ranks_costs_each_linear_work)
{
    if (access("/proc/thread-self/io", R_OK) != 0)
        skip_test("this kernel does not count a task's input and output");
    setenv("SHMDS_TIMEOUT", "300", 1); /* so many processes can starve each other */
    ranks_run(count_work, 256);
    cr_assert_eq(rendezvous_file_count() + segment_file_count(), 0);
}
