#include "read/steps.h"

#include "base/checked.h"
#include "base/thread.h"
#include "dataset/nearby.h"

enum {
    STEP_BYTES = 16 << 20,  /* of all threads together; it bounds the scratch memory */
    THREAD_BYTES = 1 << 20, /* less work is not worth starting a thread */
    LEAST_ITEM_BYTES = 64,  /* a smaller item still costs a cache line */
    LOCAL_ITEMS = 4096,     /* their numbers stay in the cache */
    REMOTE_ITEMS = 65536,   /* each step is a round trip */
    STEPS_PER_THREAD = 4    /* so that the others can make up for a slow thread */
};

static size_t useful_threads(const smd_read_t *read, uint64_t items, uint64_t item_bytes)
{
    uint64_t repaid = items / smd_max(THREAD_BYTES / item_bytes, 1);
    uint64_t threads = smd_min(smd_min(read->options.threads, SMD_MAX_THREADS), repaid);

    return threads > 1 ? smd_min(threads, smd_cpu_count()) : 1;
}

shmds_status_t smd_run_steps(const smd_read_t *read, uint64_t items, uint64_t item_elements,
                             smd_loop_fn step, const void *context)
{
    size_t unit = smd_max(read->extent.element_size, read->column.info->element_size);
    uint64_t item_bytes = smd_max(smd_min(item_elements, STEP_BYTES) * unit, LEAST_ITEM_BYTES);
    size_t threads = useful_threads(read, items, item_bytes);
    size_t per_step = smd_min(STEP_BYTES / threads / item_bytes,
                              smd_column_is_all_local(&read->column) ? LOCAL_ITEMS : REMOTE_ITEMS);

    if (threads > 1)
        per_step = smd_min(per_step, items / threads / STEPS_PER_THREAD);
    per_step = smd_max(per_step, 1);
    if (items <= per_step)
        return items > 0 ? step(context, 0, items, &read->options.progress) : SHMDS_OK;

    return smd_parallel_for(&(smd_loop_t){.body = step,
                                          .context = context,
                                          .items = items,
                                          .per_step = per_step,
                                          .threads = threads,
                                          .stage = "gathering",
                                          .progress = &read->options.progress,
                                          .prepare_thread = smd_dataset_run_near,
                                          .argument = read->dataset});
}
