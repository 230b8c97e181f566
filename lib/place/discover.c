#include "place/discover.h"

#include "base/checked.h"
#include "base/fork.h"
#include "base/system.h"
#include "place/devices.h"

#include <stdlib.h>

static hwloc_obj_t next_node(hwloc_topology_t tree, hwloc_obj_t node)
{
    return hwloc_get_next_obj_by_type(tree, HWLOC_OBJ_NUMANODE, node);
}

static int32_t socket_of(hwloc_topology_t tree, hwloc_obj_t object)
{
    hwloc_obj_t socket = hwloc_get_ancestor_obj_by_type(tree, HWLOC_OBJ_PACKAGE, object);

    return socket != NULL ? (int32_t)socket->logical_index : SMD_NONE;
}

/* The first NUMA node on the way up is the CPU's own. Those without CPUs come after it. */
static int32_t node_of(hwloc_obj_t cpu)
{
    for (hwloc_obj_t above = cpu; above != NULL; above = above->parent)
        for (hwloc_obj_t node = above->memory_first_child; node != NULL; node = node->next_sibling)
            if (node->type == HWLOC_OBJ_NUMANODE)
                return (int32_t)node->os_index;
    return SMD_NONE;
}

static void find_cpus(hwloc_topology_t tree, smd_topology_t *topology)
{
    hwloc_const_cpuset_t allowed = hwloc_topology_get_allowed_cpuset(tree);
    hwloc_obj_t cpu = NULL, last_core = NULL;
    uint32_t cores = 0;

    while ((cpu = hwloc_get_next_obj_by_type(tree, HWLOC_OBJ_PU, cpu)) != NULL &&
           topology->cpu_count < SMD_COUNT(topology->cpus)) {
        hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(tree, HWLOC_OBJ_CORE, cpu);
        cores += core == NULL || core != last_core;
        last_core = core;
        topology->cpus[topology->cpu_count++] =
            (smd_cpu_t){cpu->os_index, cores - 1, node_of(cpu), socket_of(tree, cpu)};
        if (hwloc_bitmap_isset(allowed, cpu->os_index))
            smd_set_add(&topology->self.cpus, cpu->os_index);
    }
    if (topology->is_this_host) {
        smd_set_t bound = smd_cpus_allowed();
        smd_set_narrow(&topology->self.cpus, &bound);
    }
}

/* From the firmware's table. Without one, it is the number of NUMA nodes in the smallest part of
 * the machine that holds both. */
static uint64_t node_distance(struct hwloc_distances_s *table, hwloc_obj_t from, hwloc_obj_t to)
{
    hwloc_uint64_t there, back;
    hwloc_obj_t common = from;

    if (from == to)
        return 0;
    if (table != NULL && hwloc_distances_obj_pair_values(table, from, to, &there, &back) == 0)
        return there;
    while (common->parent != NULL && !hwloc_bitmap_isset(common->nodeset, to->os_index))
        common = common->parent;
    return (uint64_t)hwloc_bitmap_weight(common->nodeset);
}

static uint32_t nearest_usable(hwloc_topology_t tree, struct hwloc_distances_s *table,
                               hwloc_obj_t from)
{
    hwloc_const_nodeset_t allowed = hwloc_topology_get_allowed_nodeset(tree);
    uint64_t least = UINT64_MAX;
    hwloc_obj_t best = from;

    for (hwloc_obj_t to = NULL; (to = next_node(tree, to)) != NULL;) {
        if (to->attr->numanode.local_memory == 0 || !hwloc_bitmap_isset(allowed, to->os_index))
            continue;
        uint64_t distance = node_distance(table, from, to);
        if (distance < least) {
            least = distance;
            best = to;
        }
    }
    return best->os_index;
}

static void find_nodes(hwloc_topology_t tree, smd_topology_t *topology)
{
    struct hwloc_distances_s *table = NULL;
    unsigned tables = 1;

    if (hwloc_distances_get_by_type(tree, HWLOC_OBJ_NUMANODE, &tables, &table,
                                    HWLOC_DISTANCES_KIND_MEANS_LATENCY, 0) != 0 ||
        tables == 0)
        table = NULL;
    for (hwloc_obj_t node = NULL; (node = next_node(tree, node)) != NULL &&
                                  topology->node_count < SMD_COUNT(topology->nodes);)
        topology->nodes[topology->node_count++] =
            (smd_numa_node_t){node->os_index, nearest_usable(tree, table, node),
                              socket_of(tree, node), node->attr->numanode.local_memory};
    if (table != NULL)
        hwloc_distances_release(tree, table);
}

static shmds_status_t discover(hwloc_topology_t tree)
{
    /* These would start a GPU runtime, connect to X displays, move the thread from CPU to CPU, or
     * take a lock of their own. hwloc's Linux component finds all that we need. */
    static const char *const unwanted[] = {"cuda",   "nvml", "rsmi", "levelzero",
                                           "opencl", "gl",   "x86",  "pci"};
    const char *xml = smd_env("HWLOC_XMLFILE"), *synthetic = smd_env("HWLOC_SYNTHETIC");

    for (size_t i = 0; i < SMD_COUNT(unwanted); i++)
        hwloc_topology_set_components(tree, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, unwanted[i]);
    hwloc_topology_set_flags(tree, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
    hwloc_topology_set_io_types_filter(tree, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);

    /* If hwloc read these variables itself, it would ignore a bad one and describe this host. */
    if (xml != NULL) {
        if (hwloc_topology_set_xml(tree, xml) == 0 && hwloc_topology_load(tree) == 0)
            return SHMDS_OK;
        return smd_fail(SHMDS_E_INVALID,
                        "cannot read a topology from HWLOC_XMLFILE=%s; write one with "
                        "`lstopo FILE.xml`, or unset the variable",
                        xml);
    }
    if (synthetic != NULL && hwloc_topology_set_synthetic(tree, synthetic) != 0)
        return smd_fail(SHMDS_E_INVALID,
                        "HWLOC_SYNTHETIC=%s describes no topology; write it like "
                        "\"pack:2 numa:1 core:8 pu:2\", or unset the variable",
                        synthetic);
    if (hwloc_topology_load(tree) != 0)
        return smd_fail_errno("hwloc cannot discover this host's topology");
    return SHMDS_OK;
}

static shmds_status_t describe(hwloc_topology_t tree, smd_topology_t **out)
{
    smd_topology_t *topology = calloc(1, sizeof *topology);

    if (topology == NULL)
        return smd_fail_memory("the host's topology");
    topology->is_this_host = hwloc_topology_is_thissystem(tree) != 0;
    find_cpus(tree, topology);
    find_nodes(tree, topology);
    smd_devices_find(tree, topology);
    if (smd_set_count(&topology->self.cpus) == 0) {
        free(topology);
        return smd_fail(SHMDS_E_INVALID,
                        "hwloc's topology allows no CPU below number %d; "
                        "check it with lstopo",
                        SMD_SET_SIZE);
    }
    *out = topology;
    return SHMDS_OK;
}

/* hwloc's symbols have no versions, so ours bind to any hwloc that the process loaded first, for
 * example with MPI. Its structs have another layout in each major version. */
static shmds_status_t check_hwloc_version(void)
{
    const unsigned loaded = hwloc_get_api_version(), built = HWLOC_API_VERSION;

    if (loaded >> 16 == built >> 16)
        return SHMDS_OK;
    return smd_fail(SHMDS_E_UNSUPPORTED,
                    "this process has loaded hwloc with API version %u.%u, but shmds was built for "
                    "%u.%u; build shmds and the library that loaded it (often MPI) with the same "
                    "major version of hwloc",
                    loaded >> 16, loaded >> 8 & 0xff, built >> 16, built >> 8 & 0xff);
}

shmds_status_t smd_topology_load(smd_topology_t **out)
{
    hwloc_topology_t tree;

    SMD_TRY(check_hwloc_version());
    /* hwloc holds a process-wide mutex in these two calls, which a fork must not inherit. */
    smd_fork_lock();
    int failed = hwloc_topology_init(&tree);
    smd_fork_unlock();
    if (failed)
        return smd_fail_memory("hwloc");

    shmds_status_t status = discover(tree);
    if (status == SHMDS_OK)
        status = describe(tree, out);
    smd_fork_lock();
    hwloc_topology_destroy(tree);
    smd_fork_unlock();
    return status;
}
