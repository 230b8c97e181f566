/* shmds-inspect --topology */
#ifndef INSPECT_TOPOLOGY_H
#define INSPECT_TOPOLOGY_H

#include <shmds.h>

#define MAX_RANKS 4096

/* Draws this host, as text or as one line of JSON. Adds where `ranks` unbound ranks would go,
 * from none to MAX_RANKS. A failure prints nothing. */
shmds_status_t inspect_topology(uint32_t ranks, bool json);

#endif
