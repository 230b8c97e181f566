/* Cutting a line to the width of a terminal. */
#ifndef COMMON_LINE_H
#define COMMON_LINE_H

#include <stdio.h>

/* Prints the first `length` bytes of `text` in at most `columns` columns, with no newline. `text`
 * is valid UTF-8, and may have colour codes.
 *
 * A line that is too long loses whole words, and ends in "...". A number stays with the word after
 * it, which may be its unit. So a cut never turns 248 into 24, or 248 MiB into 248. */
void line_print_cut(FILE *out, const char *text, size_t length, size_t columns);

#endif
