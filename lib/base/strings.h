/* Strings that lie end to end, as in a utf8 or binary column. */
#ifndef SMD_BASE_STRINGS_H
#define SMD_BASE_STRINGS_H

#include <stdint.h>

/* The first of `count` strings that is not valid UTF-8, or `count` if all are. The offsets must
 * never fall. */
uint64_t smd_strings_first_invalid(const uint8_t *bytes, const uint64_t *offsets, uint64_t count);

#endif
