/* Of many callers, one makes the dataset and the rest attach. */
#ifndef SMD_BUILD_ONCE_H
#define SMD_BUILD_ONCE_H

#include "build/draft.h"

/* How stored keys start, so that a caller's key never equals a description of files. */
#define SMD_KEY_FROM_CALLER "key:"
#define SMD_KEY_FROM_FILES  "files:"

/* Opens the name if it was made under `prefix` and `key`, or has `make` fill a draft of it. */
shmds_status_t smd_make_once(const char *name, const char *prefix, const char *key,
                             shmds_make_fn make, void *context, const shmds_create_options_t *given,
                             shmds_dataset_t **out);

#endif
