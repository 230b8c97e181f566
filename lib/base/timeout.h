/* How long a peer may be silent. */
#ifndef SMD_BASE_TIMEOUT_H
#define SMD_BASE_TIMEOUT_H

#include <shmds.h>

/* SHMDS_TIMEOUT, or its default. */
shmds_status_t smd_timeout(double *seconds);

#endif
