/* Filling a topology from hwloc. */
#ifndef SMD_PLACE_DISCOVER_H
#define SMD_PLACE_DISCOVER_H

#include "place/topology.h"

/* Discovers this host, or reads HWLOC_XMLFILE or HWLOC_SYNTHETIC. free() the result. */
shmds_status_t smd_topology_load(smd_topology_t **out);

#endif
