/* Converting numbers as a C cast, numpy and torch all do. */
#ifndef SMD_AUDIT_NUMBER_H
#define SMD_AUDIT_NUMBER_H

#include <shmds.h>
#include <string.h>

/* `size` is 1, 2, 4 or 8. A memcpy of unknown size would be a call for each element. */
static inline void smd_element_copy(void *to, const void *from, size_t size)
{
    if (size == 1)
        memcpy(to, from, 1);
    else if (size == 2)
        memcpy(to, from, 2);
    else if (size == 4)
        memcpy(to, from, 4);
    else
        memcpy(to, from, 8);
}

/* `to` is a floating-point type, or int32 or int64 if `from` is an integer. With `scaled` the
 * values are divided by 255. Neither array need be aligned. */
void smd_numbers_convert(shmds_type_t from, const uint8_t *values, size_t count, shmds_type_t to,
                         bool scaled, uint8_t *out);

#endif
