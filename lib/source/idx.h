/* The header of an IDX file. */
#ifndef SMD_SOURCE_IDX_H
#define SMD_SOURCE_IDX_H

#include "source/array.h"

#define SMD_IDX_PREFIX_SIZE 4 /* bytes that are enough to tell the size of the header */

/* Both take a file's first bytes, which may be anything. */
size_t smd_idx_header_size(const uint8_t *bytes, size_t size); /* 0 if it is not IDX */
shmds_status_t smd_idx_parse(const uint8_t *bytes, size_t size, smd_array_t *array);

#endif
