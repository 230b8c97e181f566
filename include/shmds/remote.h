/* ---- Statistics ----------------------------------------------------------------------------- */

/* What gathers, batches and windows have read through one handle. A forked child starts from its
 * parent's figures. */
typedef struct {
    size_t struct_size;
    uint64_t local_rows;
    uint64_t local_bytes;
    uint64_t remote_rows;
    uint64_t remote_bytes;
    /* What this process has sent for them: RDMA reads, or requests to a server. */
    uint64_t remote_operations;
    bool one_sided; /* the owner's CPU takes no part in a read */
    bool relayed;   /* this process was forked, so its host's server does its RDMA reads */
    /* As in SHMDS_TRANSPORT, or "none" if the dataset has no other host. Never freed. */
    const char *transport;
} shmds_stats_t;

/* Set `out->struct_size` first. Opens no connection. */
shmds_status_t shmds_stats(shmds_dataset_t *dataset, shmds_stats_t *out);
