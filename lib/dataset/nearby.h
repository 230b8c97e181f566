/* Running near a dataset's memory. */
#ifndef SMD_DATASET_NEARBY_H
#define SMD_DATASET_NEARBY_H

#include "dataset/dataset.h"
#include "place/numa.h"

/* Keeps the calling thread, which must be one of the library's own, to those of its CPUs that are
 * on the NUMA node of the mirror that this handle reads. A thread starts with its creator's CPUs,
 * so it never leaves a cpuset or a launcher's binding. A refusal only costs speed. */
static inline void smd_dataset_run_near(const void *handle)
{
    const shmds_dataset_t *dataset = handle;
    uint32_t node = dataset->directory->mirrors.nodes[dataset->mirror];

    if (node != UINT32_MAX) {
        smd_set_t cpus = smd_cpus_near(node);

        smd_cpus_confine(0, &cpus);
    }
}

#endif
