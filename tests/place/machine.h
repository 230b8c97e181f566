/* Machines of our own making: as hwloc's XML, and as the kernel's files. */
#ifndef TESTS_PLACE_MACHINE_H
#define TESTS_PLACE_MACHINE_H

#include "base/error.h"
#include "place/discover.h"
#include "place/map.h"
#include "support/support.h"

/* A sandbox that also drops the variables with which the tests' own job may be placed. */
#define PLACE_SUITE(name) TestSuite(name, .init = machine_enter, .fini = sandbox_leave)
void machine_enter(void);

/* CPUs are numbered along the machine. GPU i has the UUID "GPU-c0ffeeII-0000", with i for II, and
 * the PCI bus 0x10 + i; it shares a PCI bridge with the RDMA device mlx5_i, if there is one. */
typedef struct {
    unsigned sockets, nodes_per_socket, cores_per_node, threads_per_core; /* 0 means 1 */
    const char *gpu_nodes; /* a digit for each GPU: its NUMA node */
    unsigned vendor;       /* default: NVIDIA */
    bool mixed_models;
    bool rdma;
    const char *without_memory; /* lists, as the kernel writes them */
    const char *allowed_cpus;
    const char *allowed_nodes;
} machine_t;

/* Describes the machine to this process, through HWLOC_XMLFILE. */
void machine_use(machine_t machine);

/* Writes one of the kernel's files, and has the library read those in place of the real ones. */
void machine_file(const char *text, const char *path_format, ...) SMD_PRINTF(2, 3);

/* setenv(), or with NULL unsetenv(). */
void set_variable(const char *name, const char *value);

void assert_set(const smd_set_t *set, const char *list);

#endif
