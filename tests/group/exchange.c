/* What holds over both kinds of channel. */
#include "base/error.h"
#include "group/bundle.h"
#include "group/ranks.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

GROUP_SUITE(exchange);

enum {
    RANKS = 5
};

/* The allgather that a program might bring: here, through memory that the ranks share. */
static struct {
    pthread_barrier_t barrier;
    uint8_t bytes[1 << 20];
} * board;

static int board_allgather(void *rank, const void *mine, void *all, size_t size)
{
    memcpy(board->bytes + *(uint32_t *)rank * size, mine, size);
    pthread_barrier_wait(&board->barrier);
    memcpy(all, board->bytes, RANKS * size);
    pthread_barrier_wait(&board->barrier);
    return 0;
}

static shmds_status_t join_either(uint32_t rank, shmds_group_t **group)
{
    static uint32_t context;
    shmds_group_options_t options = {sizeof options, rank, RANKS, board_allgather,
                                     .context = &context};

    context = rank;
    return shmds_group_join(board != NULL ? &options : NULL, group);
}

static void make_board(void)
{
    pthread_barrierattr_t shared;

    board = shared_alloc(sizeof *board);
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&board->barrier, &shared, RANKS);
}

static void run_both_ways(rank_fn body)
{
    ranks_run(body, RANKS);
    make_board();
    setenv("SHMDS_RENDEZVOUS", scratch_path("not/used"), 1);
    ranks_run(body, RANKS);
    cr_assert_eq(rendezvous_file_count() + segment_file_count(), 0);
}

static void send_sizes(uint32_t rank, uint32_t size)
{
    static uint8_t mine[RANKS * 9001];
    shmds_group_t *group;
    smd_bytes_t *all;
    uint8_t odd[RANKS][3];

    CHILD_CHECK(join_either(rank, &group) == SHMDS_OK);
    memset(mine, (int)rank + 1, sizeof mine);
    CHILD_CHECK(smd_group_allgatherv(group, SHMDS_OK, mine, rank * 9001, &all, NULL) == SHMDS_OK);
    CHILD_CHECK(shmds_group_allgather(group, mine, 3, odd, sizeof odd, NULL) == SHMDS_OK);
    for (uint32_t other = 0; other < size; other++) {
        memset(mine, (int)other + 1, sizeof mine);
        CHILD_CHECK(all[other].size == other * 9001 && (uintptr_t)all[other].bytes % 8 == 0);
        CHILD_CHECK(memcmp(all[other].bytes, mine, all[other].size) == 0);
        CHILD_CHECK(memcmp(odd[other], mine, 3) == 0);
    }
    free(all);
    shmds_group_release(group);
}

Test(exchange, messages_of_any_size_arrive_in_rank_order)
{
    run_both_ways(send_sizes);
}

static uint32_t changing_value;

static int change_and_allgather(void *rank, const void *mine, void *all, size_t size)
{
    int code = board_allgather(rank, mine, all, size);

    changing_value++;
    return code;
}

static void send_a_changing_value(uint32_t rank, uint32_t size)
{
    shmds_group_options_t options = {sizeof options, rank, size, change_and_allgather,
                                     .context = &rank};
    uint32_t all[RANKS], seen[RANKS][RANKS];
    shmds_group_t *group;

    CHILD_CHECK(shmds_group_join(&options, &group) == SHMDS_OK);
    CHILD_CHECK(shmds_group_allgather(group, &changing_value, sizeof changing_value, all,
                                      sizeof all, NULL) == SHMDS_OK);
    CHILD_CHECK(shmds_group_allgather(group, all, sizeof all, seen, sizeof seen, NULL) == SHMDS_OK);
    for (uint32_t other = 0; other < size; other++)
        CHILD_CHECK(memcmp(seen[other], all, sizeof all) == 0);
    shmds_group_release(group);
}

Test(exchange, all_ranks_get_the_same_bytes_though_a_sender_changes_them_meanwhile)
{
    make_board();
    ranks_run(send_a_changing_value, RANKS);
}

static void fail_twice(uint32_t rank, uint32_t size)
{
    shmds_group_t *group;
    uint32_t all[RANKS];

    CHILD_CHECK(join_either(rank, &group) == SHMDS_OK);
    shmds_status_t status = rank >= 2 ? smd_fail(SHMDS_E_NO_SPACE, "full %u", rank) : SHMDS_OK;
    CHECK_FAILS(smd_group_agree(group, status, NULL), SHMDS_E_NO_SPACE, ": full 2");
    CHILD_CHECK(strncmp(shmds_last_error(), "rank 2 on ", 10) == 0);
    CHECK_FAILS(shmds_group_allgather(group, &size, rank == 3 ? 2 : 4, all, sizeof all, NULL),
                SHMDS_E_INVALID, "rank 3 sent 2");
    CHECK_FAILS(shmds_group_allgather(group, &size, 4, all, rank == 1 ? 19 : 20, NULL),
                SHMDS_E_INVALID, "do not fit in 19");
    barrier(group);
    shmds_group_release(group);
}

Test(exchange, all_get_the_lowest_failing_ranks_reason_and_the_group_lives_on)
{
    run_both_ways(fail_twice);
}

static void spread_over_folders(uint32_t rank, uint32_t size)
{
    static const char *const folders[RANKS] = {"b", "a", "b/../b", "c", "a/"};
    static const uint32_t hosts[] = {0, 1, 0, 2, 1}, local_ranks[] = {0, 0, 1, 0, 1};
    shmds_group_t *group;

    setenv("SHMDS_DIR", scratch_path(folders[rank]), 1);
    CHILD_CHECK(join_either(rank, &group) == SHMDS_OK);
    CHILD_CHECK(shmds_group_host_count(group) == 3 && shmds_group_host(group) == hosts[rank]);
    CHILD_CHECK(shmds_group_local_rank(group) == local_ranks[rank]);
    CHILD_CHECK(shmds_group_local_size(group) == (rank == 3 ? 1 : 2));
    CHILD_CHECK(smd_group_host_at(group, 2)->leader == 3 && segment_file_count() == 0);
    for (uint32_t other = 0; other < size; other++)
        CHILD_CHECK(smd_group_host_of(group, other) == hosts[other]);
    shmds_group_release(group);
}

Test(exchange, ranks_are_on_one_host_exactly_if_they_share_the_segment_folder)
{
    mkdir(scratch_path("a"), 0700);
    mkdir(scratch_path("b"), 0700);
    mkdir(scratch_path("c"), 0700);
    run_both_ways(spread_over_folders);
}

static void lack_a_folder(uint32_t rank, uint32_t size)
{
    shmds_group_t *group;

    if (rank == size - 1)
        setenv("SHMDS_DIR", scratch_path("missing"), 1);
    CHECK_FAILS(join_either(rank, &group), SHMDS_E_SYSTEM, "rank 4: point SHMDS_DIR");
}

Test(exchange, a_rank_without_a_segment_folder_fails_every_join)
{
    run_both_ways(lack_a_folder);
}

static int broken_allgather(void *context, const void *mine, void *all, size_t size)
{
    (void)context, (void)mine, (void)all, (void)size;
    return 17;
}

Test(exchange, a_failing_callback_is_reported_with_its_code)
{
    shmds_group_options_t options = {sizeof options, .allgather = broken_allgather};
    shmds_group_t *group;

    assert_fails(shmds_group_join(&options, &group), SHMDS_E_INVALID, "`size`");
    options.size = 2;
    assert_fails(shmds_group_join(&options, &group), SHMDS_E_PEER, "code 17");
}

Test(exchange, a_bundle_is_accepted_only_if_it_is_one_whole_message_for_each_rank)
{
    static const uint32_t words[] = {SHMDS_OK, 5, 1, 2, SHMDS_E_PEER, 0, 0, 0};

    for (size_t size = 0; size <= sizeof words; size++) {
        smd_bundle_t bundle = {.ranks = 2};
        memcpy(smd_bundle_extend(&bundle, size), words, size);
        cr_assert_eq(smd_bundle_index(&bundle), size == 24, "size %zu", size);
        free(bundle.index);
    }
}

/* Stands for a twin of this rank, until it starts to deliver nothing but zeros. */
static int echo_or_lose(void *loses, const void *mine, void *all, size_t size)
{
    memcpy(mempcpy(all, mine, size), mine, size);
    if (*(bool *)loses)
        memset(all, 0, 2 * size);
    return 0;
}

Test(exchange, a_reply_that_lacks_the_ranks_own_message_or_failure_is_refused)
{
    for (int fails = 0; fails <= 1; fails++) {
        bool loses = false;
        shmds_group_options_t options = {sizeof options, .rank = 1, .size = 2,
                                         .allgather = echo_or_lose, .context = &loses};
        shmds_group_t *group;
        uint64_t mine[16] = {0}, all[32];

        assert_ok(shmds_group_join(&options, &group));
        loses = true;
        assert_fails(
            shmds_group_allgather(group, fails ? NULL : mine, sizeof mine, all, sizeof all, NULL),
            SHMDS_E_FORMAT, "damaged");
        shmds_group_release(group);
    }
}
