/* The header of an npy file. */
#ifndef SMD_SOURCE_NPY_H
#define SMD_SOURCE_NPY_H

#include "source/array.h"

#define SMD_NPY_MAGIC       "\x93NUMPY"
#define SMD_NPY_PREFIX_SIZE 12 /* bytes that are enough to tell the size of the header */
#define SMD_NPY_MAX_HEADER  ((size_t)1 << 20)
#define SMD_NPY_MAX_NESTING 16

/* Both take a file's first bytes, which may be anything. */
shmds_status_t smd_npy_header_size(const uint8_t *bytes, size_t size, size_t *out);
shmds_status_t smd_npy_parse(const uint8_t *bytes, size_t size, smd_array_t *array);

#endif
