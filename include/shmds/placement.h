/* ---- Placing ranks -------------------------------------------------------------------------- */

/* Where a rank should run. The library owns it, and may add fields at the end. */
typedef struct {
    uint32_t rank;
    uint32_t local_rank;
    uint32_t local_size;

    uint32_t numa_node; /* the nearest that has memory for this process */
    uint32_t core_count;
    uint32_t cpu_count;
    const uint32_t *cpus; /* the cores' hardware threads, ascending, as the kernel numbers them */
    const char *network_device; /* such as "mlx5_0:1" or "eth0", RDMA first; NULL if none is up */

    uint32_t gpus_on_node;   /* that this host's ranks may open, even if a variable masks them */
    uint32_t ranks_per_gpu;  /* on this rank's GPU, itself included; 0 if it has none */
    int32_t gpu;             /* for cudaSetDevice() or hipSetDevice() here; -1 if it has none */
    int32_t gpu_rank;        /* its index among the job's ranks that have a GPU; or -1 */
    uint32_t gpu_rank_count; /* how many of those there are */
    bool gpu_is_far;         /* none of `cpus` is on the GPU's socket */
    const char *gpu_pci;     /* such as "0000:3b:00.0"; NULL if there is no GPU, or it is unknown */
    const char *gpu_uuid;    /* such as "GPU-8932f937-..."; likewise */
} shmds_placement_t;

typedef struct {
    size_t struct_size;
    /* Ranks beyond this many for each GPU get none. The same on all ranks; default: no limit. */
    size_t max_ranks_per_gpu;
    shmds_progress_t progress;
} shmds_placement_options_t;

/* Shares out each host's GPUs and cores among its ranks, and changes nothing. It stays within the
 * calling thread's CPU binding, and within CUDA_VISIBLE_DEVICES, ROCR_VISIBLE_DEVICES and
 * HIP_VISIBLE_DEVICES. Collective; with a NULL group the process is placed as if it were alone.
 *
 * Shared GPUs, idle GPUs, and ranks far from their GPU are one warning each for the whole job,
 * sent to rank 0's log callback. */
shmds_status_t shmds_placement(shmds_group_t *group, const shmds_placement_options_t *options,
                               shmds_placement_t **out);

/* Confines every thread of this process, and so its later children, to the placement's CPUs. Not
 * collective. Choosing the GPU is left to the caller. SHMDS_E_UNSUPPORTED if the placement is for
 * another machine, described by HWLOC_XMLFILE or HWLOC_SYNTHETIC. */
shmds_status_t shmds_placement_bind(const shmds_placement_t *placement);

void shmds_placement_release(shmds_placement_t *placement);
