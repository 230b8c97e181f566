/* Strings that lie end to end, as in a utf8 or binary column. */
#ifndef SMD_BASE_STRINGS_H
#define SMD_BASE_STRINGS_H

#include <stdint.h>

/* The first of `count` strings that is not valid UTF-8, or `count` if all are. The offsets must
 * never fall. */
uint64_t smd_strings_first_invalid(const uint8_t *bytes, const uint64_t *offsets, uint64_t count);

/* Warns if a column's strings take much more room at a fixed width than end to end, with their
 * offsets. Both sizes are in bytes. */
void smd_warn_if_wide(const char *column, uint64_t fixed, uint64_t compact, const char *advice);

#endif
