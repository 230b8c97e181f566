/* A library that claims to be another major version of hwloc, given by OTHER_HWLOC in hex. */
#include <stdlib.h>

#pragma GCC visibility push(default)
unsigned hwloc_get_api_version(void);
int hwloc_topology_init(void *topology);
#pragma GCC visibility pop

unsigned hwloc_get_api_version(void)
{
    const char *version = getenv("OTHER_HWLOC");

    return version != NULL ? (unsigned)strtoul(version, NULL, 16) : 0;
}

/* Every use of hwloc starts here, and none may happen. */
int hwloc_topology_init(void *topology)
{
    (void)topology;
    abort();
}
