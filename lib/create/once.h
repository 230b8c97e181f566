/* Of many callers, one makes the dataset and the rest attach. */
#ifndef SMD_CREATE_ONCE_H
#define SMD_CREATE_ONCE_H

#include "collective/collective.h"

/* Opens the name if the same call made it under `key`, or has `make` fill a draft of it. In a group
 * `make` runs on every rank, or on none. */
shmds_status_t smd_make_once(smd_call_t call, const char *name, const char *key, shmds_make_fn make,
                             void *context, const shmds_create_options_t *options,
                             shmds_dataset_t **out);

#endif
