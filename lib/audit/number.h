/* Converting numbers as a C cast, numpy and torch all do. */
#ifndef SMD_AUDIT_NUMBER_H
#define SMD_AUDIT_NUMBER_H

#include <shmds.h>
#include <string.h>

/* The two ways of bringing bytes to 0..1 round differently. */
typedef enum {
    SMD_UNSCALED,
    SMD_DIVIDED,   /* by 255 */
    SMD_MULTIPLIED /* by 1 / 255 in float32, as a gather does */
} smd_scaling_t;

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

/* `to` is a floating-point type, or int32 or int64 if `from` is an integer. Neither
 * array need be aligned. */
void smd_elements_convert(shmds_type_t from, const uint8_t *values, size_t count, shmds_type_t to,
                          smd_scaling_t scaling, uint8_t *out);

#endif
