/* Keeping a host's last rank from exiting while other hosts still read its rows. */
#ifndef SMD_CLUSTER_MEMBER_H
#define SMD_CLUSTER_MEMBER_H

#include <shmds.h>

/* Counts this process among its host's group members, whether or not it keeps the handle. The
 * last of them to exit with status 0 waits until the other hosts have finished or died. Does
 * nothing for a dataset without a block of peers. */
shmds_status_t smd_member_register(shmds_dataset_t *dataset);

#endif
