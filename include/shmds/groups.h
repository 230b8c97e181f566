/* ---- Groups --------------------------------------------------------------------------------- */

/* A group is the ranks of a job. A call that takes one is collective: every rank makes the same
 * calls in the same order, one at a time, and a failure on any rank fails all of them with its
 * reason. Only the process that joined may make them, not a forked child. A rank that has died or
 * left is SHMDS_E_PEER, and the group is then of no further use. Datasets do not need the group
 * that made them. */

/* Sends `size` bytes to every rank, and receives every rank's into `all`, in rank order. `size`
 * is the same on all ranks, and at most INT_MAX. Returns 0, or a code of the caller's own. */
typedef int (*shmds_allgather_fn)(void *context, const void *mine, void *all, size_t size);

typedef struct {
    size_t struct_size;
    /* With a size of 0 both come from SHMDS_RANK and SHMDS_SIZE or from the launcher. */
    uint32_t rank;
    uint32_t size;
    /* Joins the ranks in place of a folder, and needs `size`. shmds_mpi.h has one for MPI. It is
     * called only inside collective calls, on their thread. */
    shmds_allgather_fn allgather;
    void *context;
    const char *rendezvous; /* a folder that all ranks see; default: SHMDS_RENDEZVOUS */
    const char *tag;        /* tells apart groups that join at the same time in one folder */
    shmds_progress_t progress;
} shmds_group_options_t;

/* Collective. Without a launcher the group has one rank. SHMDS_E_PEER if some ranks are missing
 * and none has arrived for SHMDS_TIMEOUT. */
shmds_status_t shmds_group_join(const shmds_group_options_t *options, shmds_group_t **out);

/* Not collective, and never waits for other ranks. */
void shmds_group_release(shmds_group_t *group);

uint32_t shmds_group_rank(const shmds_group_t *group);
uint32_t shmds_group_size(const shmds_group_t *group);

/* Ranks are on one host if they share the segment folder, whatever their host names say. Hosts
 * count from 0, in the order of their lowest ranks. */
uint32_t shmds_group_local_rank(const shmds_group_t *group);
uint32_t shmds_group_local_size(const shmds_group_t *group);
uint32_t shmds_group_host(const shmds_group_t *group);
uint32_t shmds_group_host_count(const shmds_group_t *group);

/* Collective, for small results and, with a size of 0, as a barrier: `all` receives `size` bytes
 * from every rank, in rank order. `progress` may be NULL. */
shmds_status_t shmds_group_allgather(shmds_group_t *group, const void *mine, size_t size, void *all,
                                     size_t all_size, const shmds_progress_t *progress);
