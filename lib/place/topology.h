/* A host as plain data: what the map of ranks needs of hwloc's tree. */
#ifndef SMD_PLACE_TOPOLOGY_H
#define SMD_PLACE_TOPOLOGY_H

#include "place/gpu.h"
#include "place/numa.h"

#define SMD_MAX_NETWORK_DEVICES 64

typedef struct {
    uint32_t id;    /* the kernel's number */
    uint32_t core;  /* equal for the hardware threads of a core */
    int32_t node;   /* the kernel's number */
    int32_t socket; /* SMD_NONE if hwloc knows of none */
} smd_cpu_t;

typedef struct {
    uint32_t id;
    uint32_t nearest_usable; /* itself, unless it has no memory or the cpuset hides it */
    int32_t socket;
    uint64_t bytes;
} smd_numa_node_t;

typedef struct {
    char name[72];
    bool is_rdma;
    smd_locality_t locality;
} smd_adapter_t;

/* What one process may use. Ranks send it to each other, without the unused GPU entries. */
typedef struct {
    smd_set_t cpus;
    smd_gpus_t gpus;
} smd_rank_resources_t;

typedef struct {
    bool is_this_host;
    smd_rank_resources_t self;
    /* The whole host, even what a cpuset hides, since another rank's may not. */
    uint32_t cpu_count, node_count, network_count;
    smd_cpu_t cpus[SMD_SET_SIZE]; /* in hwloc's order, so near CPUs are adjacent */
    smd_numa_node_t nodes[SMD_MAX_NUMA_NODES];
    smd_adapter_t networks[SMD_MAX_NETWORK_DEVICES]; /* those that are up */
} smd_topology_t;

/* How many cores have a CPU in the set. */
uint32_t smd_topology_cores(const smd_topology_t *topology, const smd_set_t *cpus);

/* The CPUs of a NUMA node, of a socket, or of both; SMD_NONE matches any. */
smd_set_t smd_topology_cpus(const smd_topology_t *topology, int32_t node, int32_t socket);

typedef enum {
    SMD_NEAR, /* on its NUMA node, or as near as is known */
    SMD_SAME_SOCKET,
    SMD_FAR
} smd_distance_t;

/* From a device to the nearest of some CPUs. */
smd_distance_t smd_distance(const smd_topology_t *topology, const smd_set_t *cpus,
                            const smd_locality_t *locality);

#endif
