/* The GPUs and network devices in hwloc's tree. */
#ifndef SMD_PLACE_DEVICES_H
#define SMD_PLACE_DEVICES_H

#include "place/topology.h"

#include <hwloc.h>

/* Needs the topology's CPUs. */
void smd_devices_find(hwloc_topology_t tree, smd_topology_t *topology);

#endif
