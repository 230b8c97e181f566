/* Choosing the size of a read's steps, and how many threads take them. */
#ifndef SMD_READ_STEPS_H
#define SMD_READ_STEPS_H

#include "base/parallel.h"
#include "read/read.h"

/* Does all items, each of about `item_elements`, on as many threads as the read allows and the
 * work is worth. */
shmds_status_t smd_run_steps(const smd_read_t *read, uint64_t items, uint64_t item_elements,
                             smd_loop_fn step, const void *context);

#endif
