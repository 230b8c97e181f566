/* Which GPUs a process has, and what its runtime would call them, without asking a runtime. */
#ifndef SMD_PLACE_GPU_H
#define SMD_PLACE_GPU_H

#include <shmds.h>

#define SMD_MAX_GPUS    128
#define SMD_MAX_BRIDGES 8
#define SMD_NONE        (-1)

/* PCI vendor numbers. */
#define SMD_NVIDIA 0x10de
#define SMD_AMD    0x1002

/* Where a device is plugged in. */
typedef struct {
    int32_t node;   /* SMD_NONE if no single NUMA node is nearest */
    int32_t socket; /* likewise */
    uint32_t bridge_count;
    uint32_t bridges[SMD_MAX_BRIDGES]; /* the PCI bridges above it, from the top */
} smd_locality_t;

/* A plain value, which ranks send to each other. */
typedef struct {
    char id[64];   /* equal in two processes of a host exactly if it is the same device */
    char uuid[64]; /* empty if unknown */
    char pci[24];  /* empty if unknown */
    uint32_t vendor;
    uint32_t model;  /* the PCI device number; 0 if unknown */
    int32_t ordinal; /* its number in this process; SMD_NONE if a variable masks it */
    bool is_mig;     /* a part of a GPU, which is listed too */
    smd_locality_t locality;
} smd_gpu_t;

typedef struct {
    uint32_t count;
    /* CUDA puts faster models first unless told otherwise, and only it knows which those are. */
    bool order_is_unsure;
    smd_gpu_t at[SMD_MAX_GPUS];
} smd_gpus_t;

/* Appends a GPU whose locality is unknown. NULL if the list is full. */
smd_gpu_t *smd_gpus_add(smd_gpus_t *gpus, uint32_t vendor, const char *pci);

/* Appends the GPUs of the kernel's drivers that this process may open, in their runtime's order.
 * A runtime does not count those that a cgroup or a container hides, so neither do we. */
void smd_gpus_from_drivers(smd_gpus_t *gpus, uint32_t vendor);

/* Sets the ordinals, for GPUs of one vendor, from the environment. */
void smd_gpus_number(smd_gpus_t *gpus);

#endif
