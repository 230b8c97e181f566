/* How a flat view is recognised in /proc/PID/maps, from inside its process or outside.
 *
 * The page before its data maps an empty memfd, whose name holds its figures. That page has no
 * access until the view has become a copy, and is readable from then on. */
#ifndef SMD_FLAT_MARKER_H
#define SMD_FLAT_MARKER_H

#include "base/maps.h"

typedef struct {
    uint64_t inode;  /* of the dataset's segment */
    uint64_t column; /* its index */
    uint64_t bytes, budget;
    uint64_t span; /* of the data and the buffers behind it */
    /* These two are not in the name. */
    uint64_t address;
    bool is_copy;
} smd_marker_t;

/* Maps the marker over `page`. False, with errno, if that fails. */
bool smd_marker_place(void *page, const smd_marker_t *marker);
void smd_marker_set_copy(void *page);

/* False if the mapping is no marker. */
bool smd_marker_parse(const smd_mapping_t *mapping, smd_marker_t *out);

#endif
