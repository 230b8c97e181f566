#include "machine.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    MOST_RANKS = 24
};

static smd_topology_t *host;
static smd_rank_resources_t records[MOST_RANKS];
static uint32_t rank_count;
static smd_assignment_t *assignments;
static char warnings[4 * SMD_MESSAGE_SIZE];

static void leave(void)
{
    free(host);
    free(assignments);
    sandbox_leave();
}

TestSuite(map, .init = machine_enter, .fini = leave);

/* Adds ranks as a launcher would start them; NULL leaves them unbound, or all GPUs visible. */
static void launch(uint32_t count, const char *cpus, const char *visible)
{
    free(host);
    set_variable("CUDA_VISIBLE_DEVICES", visible);
    assert_ok(smd_topology_load(&host));
    if (cpus != NULL)
        host->self.cpus = smd_set_parse(cpus);
    while (count-- > 0)
        records[rank_count++] = host->self;
}

static void keep_warning(void *unused, const char *message)
{
    (void)unused;
    snprintf(warnings + strlen(warnings), sizeof warnings - strlen(warnings), "%s\n", message);
}

/* Maps the ranks launched since the last call, and returns how many warnings that gave. */
static int map(size_t max_ranks_per_gpu)
{
    const smd_rank_resources_t *ranks[MOST_RANKS];
    smd_gpu_summary_t summaries[MOST_RANKS];
    int count = 0;

    for (uint32_t rank = 0; rank < rank_count; rank++)
        ranks[rank] = &records[rank];
    free(assignments);
    assert_ok(smd_map_ranks(&(smd_map_input_t){host, ranks, rank_count, max_ranks_per_gpu},
                            &assignments));
    for (uint32_t rank = 0; rank < rank_count; rank++)
        summaries[rank] = assignments[rank].summary;
    *warnings = '\0';
    smd_map_warn(summaries, rank_count, keep_warning, NULL);
    rank_count = 0;
    for (const char *at = warnings; *at != '\0'; at++)
        count += *at == '\n';
    return count;
}

/* Which of the machine's GPUs a rank has, whatever the rank calls it. */
static int device_of(uint32_t rank)
{
    return assignments[rank].gpu != NULL
               ? (int)strtol(assignments[rank].gpu->pci + 5, NULL, 16) - 0x10
               : -1;
}

static void assert_warned(const char *text)
{
    cr_assert_not_null(strstr(warnings, text), "\"%s\" is not in: %s", text, warnings);
}

static const machine_t six_gpus = {
    .sockets = 2, .cores_per_node = 21, .threads_per_core = 4, .gpu_nodes = "000111"};

static void assert_four_ranks_on_each_gpu_and_its_socket(void)
{
    int loads[6] = {0};
    smd_set_t taken = {0};

    cr_assert_eq(map(0), 1, "%s", warnings);
    assert_warned("24 of 24 ranks share a GPU, up to 4 on one");
    assert_warned("MPS");
    for (uint32_t rank = 0; rank < 24; rank++) {
        const smd_assignment_t *assignment = &assignments[rank];
        smd_set_t socket = smd_set_parse(device_of(rank) < 3 ? "0-83" : "84-167");
        cr_assert_eq(assignment->summary.gpus_on_node, 6);
        cr_assert_eq(assignment->summary.ranks_per_gpu, 4);
        cr_assert_eq(assignment->numa_node, (uint32_t)device_of(rank) / 3);
        cr_assert_geq(smd_set_count(&assignment->cpus), 4);
        cr_assert_eq(smd_set_count_common(&assignment->cpus, &socket),
                     smd_set_count(&assignment->cpus));
        cr_assert_eq(smd_set_count_common(&assignment->cpus, &taken), 0);
        SMD_SET_EACH (cpu, &assignment->cpus)
            smd_set_add(&taken, cpu);
        loads[device_of(rank)]++;
    }
    for (int gpu = 0; gpu < 6; gpu++)
        cr_assert_eq(loads[gpu], 4);
}

/* jsrun -n 6 -a 4 -c 4 -g 1: six sets of four cores and a GPU, each with four ranks. */
static void launch_resource_sets(bool bind_each_rank)
{
    machine_use(six_gpus);
    for (unsigned rank = 0; rank < 24; rank++) {
        unsigned set = rank / 4, core = set / 3 * 21 + set % 3 * 4;
        unsigned first = 4 * (bind_each_rank ? core + rank % 4 : core);
        char cpus[32], visible[16];
        snprintf(cpus, sizeof cpus, "%u-%u", first, first + (bind_each_rank ? 3 : 15));
        snprintf(visible, sizeof visible, "%u", set);
        launch(1, cpus, visible);
    }
}

Test(map, jsruns_resource_sets_give_four_ranks_to_each_gpu_all_on_its_socket)
{
    for (int bind_each_rank = 0; bind_each_rank < 2; bind_each_rank++) {
        launch_resource_sets(bind_each_rank);
        assert_four_ranks_on_each_gpu_and_its_socket();
        for (uint32_t rank = 0; rank < 24; rank++) {
            cr_assert_eq(assignments[rank].gpu->ordinal, 0);
            cr_assert_eq(device_of(rank), (int)rank / 4);
        }
        assert_set(&assignments[13].cpus, "88-91");
    }
}

Test(map, unbound_ranks_on_that_host_also_get_four_to_a_gpu_all_on_its_socket)
{
    machine_use(six_gpus);
    launch(24, NULL, NULL);
    assert_four_ranks_on_each_gpu_and_its_socket();
}

Test(map, ranks_that_each_see_device_0_share_only_if_it_is_the_same_device)
{
    machine_use((machine_t){.cores_per_node = 4, .gpu_nodes = "00"});
    launch(1, NULL, "0");
    launch(1, NULL, "1");
    cr_assert_eq(map(0), 0, "%s", warnings);
    cr_assert(assignments[0].gpu->ordinal == 0 && assignments[1].gpu->ordinal == 0);
    cr_assert_eq(assignments[1].summary.ranks_per_gpu, 1);

    launch(1, NULL, "1");
    launch(1, NULL, "GPU-c0ffee01");
    cr_assert_eq(map(0), 2, "%s", warnings);
    cr_assert_eq(assignments[1].summary.ranks_per_gpu, 2);
    assert_warned("1 GPU is idle");
}

Test(map, gpus_that_cgroups_hand_out_one_to_a_rank_all_count_for_the_host)
{
    machine_use((machine_t){.cores_per_node = 4, .gpu_nodes = "0000"});
    launch(1, NULL, "0");
    launch(1, NULL, "3");
    records[1].gpus.at[0] = records[1].gpus.at[3];
    records[0].gpus.count = records[1].gpus.count = 1;
    cr_assert_eq(map(0), 0, "%s", warnings);
    cr_assert_eq(assignments[0].summary.gpus_on_node, 2);
    cr_assert_eq(device_of(1), 3);
}

Test(map, mig_parts_are_shared_only_if_they_are_the_same_part)
{
    machine_use((machine_t){.sockets = 2, .cores_per_node = 4, .gpu_nodes = "01"});
    launch(1, NULL, "MIG-1111");
    launch(2, NULL, "MIG-2222");
    cr_assert_eq(map(0), 1, "%s", warnings);
    assert_warned("2 of 3 ranks share a GPU");
    cr_assert_eq(assignments[0].summary.gpus_on_node, 2);
    cr_assert_str_eq(assignments[0].gpu->uuid, "MIG-1111");

    launch(1, NULL, "MIG-GPU-c0ffee01-0000/1/0");
    launch(1, NULL, "MIG-GPU-c0ffee01-0000/2/0");
    cr_assert_eq(map(0), 1, "%s", warnings);
    assert_warned("1 GPU is idle");
    assert_set(&assignments[1].cpus, "6-7");
}

Test(map, ranks_that_see_the_same_gpus_get_them_in_their_own_order)
{
    machine_use((machine_t){.sockets = 2, .cores_per_node = 4, .gpu_nodes = "0011"});
    launch(4, NULL, "3,0,2,1");
    cr_assert_eq(map(0), 0, "%s", warnings);
    for (uint32_t rank = 0; rank < 4; rank++)
        cr_assert_eq(assignments[rank].gpu->ordinal, (int32_t)rank);
    assert_set(&assignments[0].cpus, "4-5");
}

Test(map, a_rank_with_a_choice_makes_room_for_one_without)
{
    machine_use((machine_t){.cores_per_node = 4, .gpu_nodes = "000"});
    launch(1, NULL, "0,1");
    launch(1, NULL, "1,2");
    launch(1, NULL, "0");
    cr_assert_eq(map(0), 0, "%s", warnings);
    cr_assert(device_of(0) == 1 && device_of(1) == 2 && device_of(2) == 0);
}

Test(map, bound_ranks_get_the_gpu_of_their_socket_and_keep_their_binding)
{
    machine_use((machine_t){.sockets = 2, .cores_per_node = 4, .gpu_nodes = "01"});
    launch(1, "5", NULL);
    launch(1, "2-4", NULL);
    cr_assert_eq(map(0), 0, "%s", warnings);
    cr_assert(device_of(0) == 1 && device_of(1) == 0);
    assert_set(&assignments[0].cpus, "5");
    assert_set(&assignments[1].cpus, "2-4");
}

Test(map, ranks_packed_on_one_socket_use_every_gpu_and_the_far_ones_are_reported)
{
    machine_use((machine_t){.sockets = 2, .cores_per_node = 4, .gpu_nodes = "0011"});
    launch(4, "0-3", NULL);
    cr_assert_eq(map(0), 1, "%s", warnings);
    assert_warned("2 of 4 ranks are bound far from their GPU");
    cr_assert(!assignments[1].summary.is_far && assignments[2].summary.is_far);
    assert_set(&assignments[3].cpus, "3");
}

Test(map, another_numa_node_of_the_same_socket_is_not_far)
{
    machine_use((machine_t){.sockets = 2, .nodes_per_socket = 2, .gpu_nodes = "13"});
    launch(1, "2", NULL);
    launch(1, "0", NULL);
    cr_assert_eq(map(0), 0, "%s", warnings);
    cr_assert(device_of(0) == 1 && device_of(1) == 0);
}

Test(map, gpus_of_mixed_models_are_reported)
{
    machine_use((machine_t){.gpu_nodes = "00", .mixed_models = true});
    launch(2, NULL, NULL);
    cr_assert_eq(map(0), 1, "%s", warnings);
    assert_warned("CUDA_DEVICE_ORDER=PCI_BUS_ID");
}

Test(map, a_limit_leaves_the_surplus_ranks_without_a_gpu)
{
    machine_use((machine_t){.sockets = 2, .cores_per_node = 4, .gpu_nodes = "01"});
    launch(4, NULL, NULL);
    cr_assert_eq(map(1), 0, "%s", warnings);
    cr_assert(device_of(1) == 1 && device_of(2) == -1 && device_of(3) == -1);
    assert_set(&assignments[0].cpus, "0-1");
    assert_set(&assignments[3].cpus, "6-7");
}

Test(map, the_network_device_is_the_rdma_one_behind_the_gpus_own_bridge)
{
    machine_use((machine_t){.sockets = 2, .cores_per_node = 2, .gpu_nodes = "0011", .rdma = true});
    launch(1, NULL, "1");
    launch(1, NULL, "2");
    launch(2, "2-3", "");
    map(0);
    cr_assert_str_eq(assignments[0].network->name, "mlx5_1:1");
    cr_assert_str_eq(assignments[1].network->name, "mlx5_2:1");
    cr_assert_str_eq(assignments[2].network->name, "mlx5_3:1");
    cr_assert_str_eq(assignments[3].network->name, "mlx5_2:1");
}

Test(map, an_active_software_rdma_device_serves_where_there_is_no_other)
{
    machine_use((machine_t){.sockets = 2});
    setenv("HWLOC_THISSYSTEM", "1", 1);
    machine_file("1: DOWN", "sys/devices/virtual/infiniband/rxe0/ports/1/state");
    machine_file("4: ACTIVE", "sys/devices/virtual/infiniband/rxe1/ports/1/state");
    launch(1, NULL, NULL);
    map(0);
    cr_assert_str_eq(assignments[0].network->name, "rxe1:1");
}

Test(map, ranks_on_a_numa_node_without_memory_get_the_nearest_with_some)
{
    machine_use((machine_t){.sockets = 2, .nodes_per_socket = 2, .without_memory = "2"});
    launch(4, NULL, NULL);
    cr_assert_eq(map(0), 0, "%s", warnings);
    assert_set(&assignments[2].cpus, "2");
    cr_assert_eq(assignments[2].numa_node, 3);
    cr_assert_eq(assignments[1].numa_node, 1);
}

Test(map, a_cpuset_confines_both_cores_and_memory)
{
    machine_use((machine_t){.sockets = 2,
                            .cores_per_node = 4,
                            .gpu_nodes = "01",
                            .allowed_cpus = "3,6-7",
                            .allowed_nodes = "1"});
    launch(2, NULL, NULL);
    cr_assert_eq(map(0), 0, "%s", warnings);
    assert_set(&assignments[0].cpus, "3");
    assert_set(&assignments[1].cpus, "6-7");
    cr_assert_eq(assignments[0].numa_node, 1);
}

Test(map, ranks_without_gpus_get_whole_cores_and_do_not_straddle_numa_nodes)
{
    setenv("HWLOC_SYNTHETIC", "pack:2 numa:1 core:3 pu:2(indexes=0,6,1,7,2,8,3,9,4,10,5,11)", 1);
    launch(3, NULL, NULL);
    cr_assert_eq(map(0), 0, "%s", warnings);
    assert_set(&assignments[0].cpus, "0-2,6-8");
    assert_set(&assignments[1].cpus, "3,9");
    assert_set(&assignments[2].cpus, "4-5,10-11");
    cr_assert(assignments[0].gpu == NULL && assignments[0].network == NULL);

    launch(1, NULL, NULL);
    map(0);
    assert_set(&assignments[0].cpus, "0-11");
}

Test(map, on_any_machine_unbound_ranks_load_the_gpus_evenly_and_stay_in_the_cpuset)
{
    uint64_t seed = 4;

    for (int trial = 0; trial < 150; trial++) {
        char gpu_nodes[8] = "", allowed[32];
        machine_t machine = {.sockets = 1 + next_random(&seed) % 2,
                             .nodes_per_socket = 1 + next_random(&seed) % 3,
                             .cores_per_node = 1 + next_random(&seed) % 6,
                             .gpu_nodes = gpu_nodes,
                             .allowed_cpus = allowed};
        unsigned nodes = machine.sockets * machine.nodes_per_socket;
        unsigned cpus = nodes * machine.cores_per_node, gpus = next_random(&seed) % 8;
        unsigned count = 1 + next_random(&seed) % MOST_RANKS;

        for (unsigned gpu = 0; gpu < gpus; gpu++)
            gpu_nodes[gpu] = (char)('0' + next_random(&seed) % nodes);
        snprintf(allowed, sizeof allowed, "%u-%u", (unsigned)(next_random(&seed) % cpus), cpus - 1);
        machine_use(machine);
        launch(count, NULL, NULL);
        map(0);
        for (const smd_assignment_t *assignment = assignments; assignment < assignments + count;
             assignment++) {
            uint32_t load = assignment->summary.ranks_per_gpu,
                     own = smd_set_count(&assignment->cpus);
            cr_assert(own > 0 && smd_set_count_common(&assignment->cpus, &host->self.cpus) == own);
            cr_assert(gpus == 0 ? load == 0
                                : load >= count / gpus && load <= (count + gpus - 1) / gpus);
        }
    }
}
