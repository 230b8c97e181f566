/* Views whose rows another part provides. */
#ifndef SMD_DATASET_VIEW_H
#define SMD_DATASET_VIEW_H

#include <shmds.h>

/* A view of the `column->entries` rows at `data`, which has neither mask nor offsets. Its last
 * release calls `release(owner)`; `column` and `data` must last until then. */
shmds_status_t smd_view_wrap(const shmds_column_t *column, const void *data,
                             void (*release)(void *owner), void *owner, shmds_view_t **out);

#endif
