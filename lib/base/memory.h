/* How much more memory this process may take before the kernel kills something. */
#ifndef SMD_BASE_MEMORY_H
#define SMD_BASE_MEMORY_H

#include <stdint.h>

#define SMD_UNLIMITED UINT64_MAX

typedef struct {
    uint64_t limit;
    uint64_t room; /* the limit, less what is in use and cannot be reclaimed */
} smd_room_t;

/* Of the tightest cgroup at or above this process, version 1 or 2. Swap does not count: a
 * dataset in swap is of no use. Both fields are SMD_UNLIMITED where nothing is known. */
smd_room_t smd_cgroup_room(void);
smd_room_t smd_host_room(void);

#endif
