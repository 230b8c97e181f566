/* Starting the shmds-server program. */
#ifndef SMD_CLUSTER_SPAWN_H
#define SMD_CLUSTER_SPAWN_H

#include <shmds.h>

/* Starts the program, which is then no child of this process. Gives our end of the socket pair. */
shmds_status_t smd_spawn_server(int fd, const char *label, int *control);

#endif
