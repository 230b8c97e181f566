/* shmds-inspect --topology */
#ifndef INSPECT_TOPOLOGY_H
#define INSPECT_TOPOLOGY_H

#include <shmds.h>
#include <stdio.h>

/* Draws this host, as text or as one line of JSON. Unless `ranks` is 0, adds where that many
 * unbound ranks would go. A failure prints nothing. */
shmds_status_t inspect_topology(FILE *out, uint32_t ranks, bool json);

#endif
