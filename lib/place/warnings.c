/* Warnings about a job's placement, such as shared or idle GPUs. */
#include "base/checked.h"
#include "base/error.h"
#include "place/map.h"

#include <stdio.h>

typedef struct {
    uint32_t count;
    uint32_t first; /* the lowest rank that is concerned */
} problem_t;

static void note(problem_t *problem, uint32_t rank, uint32_t count)
{
    if (problem->count == 0)
        problem->first = rank;
    problem->count += count;
}

void smd_map_warn(const smd_gpu_summary_t *summaries, uint32_t count, shmds_log_fn warn,
                  void *context)
{
    problem_t sharing = {0}, idle = {0}, far = {0}, unsure = {0};
    char text[SMD_MESSAGE_SIZE];
    uint32_t most = 0;

    for (uint32_t rank = 0; rank < count; rank++) {
        note(&sharing, rank, summaries[rank].ranks_per_gpu > 1);
        note(&idle, rank, summaries[rank].idle_gpus);
        note(&far, rank, summaries[rank].is_far);
        note(&unsure, rank, summaries[rank].order_is_unsure);
        most = (uint32_t)smd_max(most, summaries[rank].ranks_per_gpu);
    }
    if (sharing.count > 0) {
        snprintf(text, sizeof text,
                 "%u of %u ranks share a GPU, up to %u on one (the first is rank %u), and will "
                 "take turns on it; start one rank for each GPU, or enable NVIDIA's MPS "
                 "(nvidia-cuda-mps-control -d) so that their kernels overlap",
                 sharing.count, count, most, sharing.first);
        warn(context, text);
    }
    if (idle.count > 0) {
        snprintf(text, sizeof text,
                 "%u %s idle (the first on the host of rank %u); start more ranks there, or check "
                 "CUDA_VISIBLE_DEVICES and ROCR_VISIBLE_DEVICES",
                 idle.count, idle.count == 1 ? "GPU is" : "GPUs are", idle.first);
        warn(context, text);
    }
    if (far.count > 0) {
        snprintf(text, sizeof text,
                 "%u of %u ranks %s bound far from their GPU, on another socket (the first is "
                 "rank %u); have the launcher bind them near it, or not at all",
                 far.count, count, far.count == 1 ? "is" : "are", far.first);
        warn(context, text);
    }
    if (unsure.count > 0) {
        snprintf(text, sizeof text,
                 "the host of rank %u has GPUs of several models, which CUDA may number "
                 "differently from this map; set CUDA_DEVICE_ORDER=PCI_BUS_ID",
                 unsure.first);
        warn(context, text);
    }
}
