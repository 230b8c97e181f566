/* The public calls, with real processes. */
#include "machine.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

PLACE_SUITE(placement);

enum {
    RANKS = 12,
    HOSTS = 3
};

typedef struct {
    uint32_t rank;
    size_t max_ranks_per_gpu;
    bool has_bad_topology;
    shmds_status_t status;
    shmds_placement_t placement;
    uint32_t first_cpu;
    int warning_count;
    char message[SMD_MESSAGE_SIZE];
} rank_t;

static void keep_warning(void *context, const char *message)
{
    rank_t *self = context;

    self->warning_count++;
    snprintf(self->message, sizeof self->message, "%s", message);
}

/* Ranks are dealt round the hosts, which have 4, 2 and no GPUs. */
static int run_rank(void *context)
{
    static const char *const gpu_nodes[HOSTS] = {"0011", "01", ""};
    static const char *const folders[HOSTS] = {"host0", "host1", "host2"};
    rank_t *self = context;
    shmds_group_options_t joining = {sizeof joining, .rank = self->rank, .size = RANKS};
    shmds_placement_options_t options = {sizeof options,
                                         .max_ranks_per_gpu = self->max_ranks_per_gpu};
    shmds_placement_t *placement = NULL;
    shmds_group_t *group;

    machine_use(
        (machine_t){.sockets = 2, .cores_per_node = 4, .gpu_nodes = gpu_nodes[self->rank % HOSTS]});
    if (self->has_bad_topology)
        setenv("HWLOC_XMLFILE", scratch_path("absent.xml"), 1);
    mkdir(scratch_path(folders[self->rank % HOSTS]), 0700);
    setenv("SHMDS_DIR", scratch_path(folders[self->rank % HOSTS]), 1);
    shmds_set_log(keep_warning, self);
    CHILD_CHECK(shmds_group_join(&joining, &group) == SHMDS_OK);
    self->status = shmds_placement(group, &options, &placement);
    if (self->status == SHMDS_OK) {
        self->placement = *placement;
        self->first_cpu = placement->cpus[0];
    } else {
        snprintf(self->message, sizeof self->message, "%s", shmds_last_error());
    }
    shmds_placement_release(placement);
    shmds_group_release(group);
    return 0;
}

static void run_job(rank_t *ranks)
{
    pid_t children[RANKS];

    mkdir(scratch_path("rendezvous"), 0700);
    setenv("SHMDS_RENDEZVOUS", scratch_path("rendezvous"), 1);
    for (uint32_t rank = 0; rank < RANKS; rank++) {
        ranks[rank].rank = rank;
        children[rank] = child_start(run_rank, &ranks[rank]);
    }
    for (uint32_t rank = 0; rank < RANKS; rank++)
        cr_assert_eq(child_wait(children[rank]), 0);
}

Test(placement, twelve_ranks_on_hosts_with_4_2_and_0_gpus_learn_their_places_with_one_warning)
{
    static const int32_t gpus[RANKS] = {0, 0, -1, 1, 1, -1, 2, 0, -1, 3, 1, -1};
    static const int32_t gpu_ranks[RANKS] = {0, 1, -1, 2, 3, -1, 4, 5, -1, 6, 7, -1};
    static const uint32_t first_cpus[RANKS] = {0, 0, 0, 2, 4, 2, 4, 2, 4, 6, 6, 6};
    static const uint32_t on_node[HOSTS] = {4, 2, 0}, per_gpu[HOSTS] = {1, 2, 0};
    rank_t *ranks = shared_alloc(RANKS * sizeof *ranks);

    run_job(ranks);
    for (uint32_t rank = 0; rank < RANKS; rank++) {
        const shmds_placement_t *place = &ranks[rank].placement;
        cr_assert_eq(ranks[rank].status, SHMDS_OK, "%s", ranks[rank].message);
        cr_assert(place->rank == rank && place->local_rank == rank / HOSTS);
        cr_assert(place->local_size == 4 && place->core_count == 2 && !place->gpu_is_far);
        cr_assert_eq(ranks[rank].first_cpu, first_cpus[rank]);
        cr_assert_eq(place->numa_node, first_cpus[rank] / 4);
        cr_assert_eq(place->gpus_on_node, on_node[rank % HOSTS]);
        cr_assert_eq(place->ranks_per_gpu, per_gpu[rank % HOSTS]);
        cr_assert_eq(place->gpu, gpus[rank]);
        cr_assert_eq(place->gpu_rank, gpu_ranks[rank]);
        cr_assert_eq(place->gpu_rank_count, 8);
        cr_assert_eq(ranks[rank].warning_count, rank == 0);
    }
    cr_assert_not_null(strstr(ranks[0].message, "4 of 12 ranks share a GPU"));
    cr_assert_not_null(strstr(ranks[0].message, "MPS"));
}

Test(placement, with_one_rank_for_each_gpu_six_of_those_ranks_train_and_nobody_is_warned)
{
    static const int32_t gpu_ranks[RANKS] = {0, 1, -1, 2, 3, -1, 4, -1, -1, 5, -1, -1};
    rank_t *ranks = shared_alloc(RANKS * sizeof *ranks);

    for (uint32_t rank = 0; rank < RANKS; rank++)
        ranks[rank].max_ranks_per_gpu = 1;
    run_job(ranks);
    for (uint32_t rank = 0; rank < RANKS; rank++) {
        cr_assert_eq(ranks[rank].placement.gpu_rank, gpu_ranks[rank]);
        cr_assert_eq(ranks[rank].placement.gpu_rank_count, 6);
        cr_assert_eq(ranks[rank].warning_count, 0);
    }
}

Test(placement, one_ranks_failure_reaches_all_of_them_with_its_reason)
{
    rank_t *ranks = shared_alloc(RANKS * sizeof *ranks);

    ranks[7].has_bad_topology = true;
    run_job(ranks);
    for (uint32_t rank = 0; rank < RANKS; rank++) {
        cr_assert_eq(ranks[rank].status, SHMDS_E_INVALID);
        cr_assert_not_null(strstr(ranks[rank].message, "absent.xml"));
    }
}

Test(placement, a_lone_process_names_its_gpu_but_cannot_bind_to_another_machine)
{
    shmds_placement_t *place;

    machine_use((machine_t){.sockets = 2, .cores_per_node = 2, .gpu_nodes = "01", .rdma = true});
    setenv("CUDA_VISIBLE_DEVICES", "1", 1);
    assert_ok(shmds_placement(NULL, NULL, &place));
    cr_assert(place->local_size == 1 && place->gpu == 0 && place->gpu_rank == 0);
    cr_assert(place->cpu_count == 2 && place->cpus[0] == 2 && place->cpus[1] == 3);
    cr_assert_str_eq(place->gpu_pci, "0000:11:00.0");
    cr_assert_str_eq(place->gpu_uuid, "GPU-c0ffee01-0000");
    cr_assert_str_eq(place->network_device, "mlx5_1:1");
    assert_fails(shmds_placement_bind(place), SHMDS_E_UNSUPPORTED, "HWLOC_XMLFILE");
    shmds_placement_release(place);
}

Test(placement, bad_arguments_and_descriptions_are_refused)
{
    shmds_placement_t *place;

    assert_fails(shmds_placement(NULL, NULL, NULL), SHMDS_E_INVALID, "`out`");
    assert_fails(shmds_placement(NULL, &(shmds_placement_options_t){0}, &place), SHMDS_E_INVALID,
                 "struct_size");
    assert_fails(shmds_placement_bind(NULL), SHMDS_E_INVALID, "`placement`");
    setenv("HWLOC_SYNTHETIC", "two sockets", 1);
    assert_fails(shmds_placement(NULL, NULL, &place), SHMDS_E_INVALID, "HWLOC_SYNTHETIC");
    shmds_placement_release(NULL);
}

static pthread_barrier_t bound;

static void *report_cpus(void *out)
{
    pthread_barrier_wait(&bound);
    *(smd_set_t *)out = smd_cpus_allowed();
    return NULL;
}

Test(placement, it_keeps_to_the_callers_binding_and_binds_threads_that_run_already)
{
    smd_set_t all = smd_cpus_allowed(), one = {0}, theirs;
    shmds_placement_t *place;
    pthread_t thread;

    if (smd_set_count(&all) < 2)
        skip_test("needs two CPUs");
    smd_set_add(&one, smd_set_next(&all, smd_set_next(&all, 0) + 1));
    cr_assert(smd_cpus_confine(0, &one));
    assert_ok(shmds_placement(NULL, NULL, &place));
    cr_assert(place->cpu_count == 1 && smd_set_has(&one, place->cpus[0]));

    cr_assert(smd_cpus_confine(0, &all));
    pthread_barrier_init(&bound, NULL, 2);
    cr_assert_eq(pthread_create(&thread, NULL, report_cpus, &theirs), 0);
    assert_ok(shmds_placement_bind(place));
    pthread_barrier_wait(&bound);
    pthread_join(thread, NULL);
    smd_set_t mine = smd_cpus_allowed();
    cr_assert_arr_eq(&mine, &one, sizeof one);
    cr_assert_arr_eq(&theirs, &one, sizeof one);
    shmds_placement_release(place);
}
