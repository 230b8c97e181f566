/* What the kernel says of NUMA nodes. Each answer is a few small files, which is far cheaper than
 * discovering the topology, and works where a container forbids the NUMA system calls. */
#ifndef SMD_PLACE_NUMA_H
#define SMD_PLACE_NUMA_H

#include "place/set.h"

#include <shmds.h>

#define SMD_MAX_NUMA_NODES 1024

/* The folder that holds sys/ and proc/: "", except in tests that describe another machine. */
extern const char *smd_system_root;

/* One of the kernel's lists of NUMA nodes: "online", "has_memory" or "has_cpu". A kernel without
 * NUMA has node 0 alone. */
smd_set_t smd_numa_nodes(const char *list);

/* The NUMA nodes that have memory and that the calling thread's cpuset allows. Never empty. */
smd_set_t smd_numa_usable(void);

/* The bytes on a NUMA node that are free or can be reclaimed; UINT64_MAX if that is unknown. */
uint64_t smd_numa_room(uint32_t node);

/* The index in `nodes` of the one nearest to `cpus`. Of equals, it is the one nearest to the CPU
 * on which the caller is running. */
uint32_t smd_numa_nearest(const uint32_t *nodes, uint32_t count, const smd_set_t *cpus);

/* The CPUs that the calling thread may use; empty if the kernel will not say. */
smd_set_t smd_cpus_allowed(void);

/* Those of the calling thread's CPUs that are on a NUMA node, or all of them if none is, or if
 * `node` is UINT32_MAX: the data is spread. Reads one file unless it is spread. */
smd_set_t smd_cpus_near(uint32_t node);

/* Confines a thread, or with 0 the calling one, to `cpus`. False, with errno, if refused. */
bool smd_cpus_confine(int thread, const smd_set_t *cpus);

/* The same for every thread of the process. */
shmds_status_t smd_cpus_confine_process(const smd_set_t *cpus);

#endif
