/* Adding a step to a chain, and releasing a chain. */
#ifndef SMD_ROWS_CHAIN_H
#define SMD_ROWS_CHAIN_H

#include "rows/step.h"

/* What a step does to the order of its parent's positions. */
typedef enum {
    SMD_KEEPS_ORDER,
    SMD_REORDERS,
    SMD_MAY_REPEAT
} smd_effect_t;

/* A step whose own fields are zero, for the caller to fill. */
shmds_status_t smd_step_new(shmds_rows_t *parent, smd_step_t step, uint64_t count,
                            smd_effect_t effect, shmds_rows_t **out);

#endif
