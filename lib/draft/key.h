/* The key that says what a dataset was made from, so that a later caller can tell if it is the
 * same. */
#ifndef SMD_DRAFT_KEY_H
#define SMD_DRAFT_KEY_H

#include "segment/segment.h"

/* How stored keys start, so that a caller's key never equals a description of files. */
#define SMD_KEY_FROM_CALLER "key:"
#define SMD_KEY_FROM_FILES  "files:"

/* SHMDS_E_CONFLICT unless the dataset was made under this full key, and will live long enough. */
shmds_status_t smd_key_check(const smd_segment_t *segment, const char *key,
                             shmds_lifetime_t lifetime);

#endif
