/* What opening and building share: the list of this process's segments. */
#ifndef SMD_SEGMENT_REGISTRY_H
#define SMD_SEGMENT_REGISTRY_H

#include "segment/segment.h"

/* The caller has the fork lock for these. */

/* Lists a segment with one reference and nothing held. NULL if memory is short. */
smd_segment_t *smd_registry_add(const smd_name_t *name);
/* A new reference to this file, if it is already mapped and held. */
smd_segment_t *smd_registry_share(const struct stat *file);

/* Maps a sealed segment, and so makes it available for sharing. Takes the fork lock. */
shmds_status_t smd_registry_map(smd_segment_t *segment);

#endif
