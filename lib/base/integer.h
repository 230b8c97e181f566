/* Reading an integer whose type is known only at run time. */
#ifndef SMD_BASE_INTEGER_H
#define SMD_BASE_INTEGER_H

#include <shmds.h>
#include <string.h>

#define SMD_INTEGER_CASE(constant, c_type)                                                         \
    case constant: {                                                                               \
        c_type value;                                                                              \
        memcpy(&value, (const uint8_t *)values + index * sizeof value, sizeof value);              \
        return (uint64_t)value;                                                                    \
    }

/* `values` need not be aligned. A negative number comes back as one of 2^63 or more, so a single
 * comparison checks an index. */
static inline uint64_t smd_integer_at(const void *values, shmds_type_t type, uint64_t index)
{
    switch (type) {
        SMD_INTEGER_CASE(SHMDS_INT8, int8_t)
        SMD_INTEGER_CASE(SHMDS_INT16, int16_t)
        SMD_INTEGER_CASE(SHMDS_INT32, int32_t)
        SMD_INTEGER_CASE(SHMDS_UINT8, uint8_t)
        SMD_INTEGER_CASE(SHMDS_UINT16, uint16_t)
        SMD_INTEGER_CASE(SHMDS_UINT32, uint32_t)
    default:
        SMD_INTEGER_CASE(SHMDS_INT64, uint64_t)
    }
}

#endif
