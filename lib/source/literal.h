/* The part of Python's literal syntax that npy headers use. Each call skips leading white space,
 * and returns false if the thing that it reads does not come next. */
#ifndef SMD_SOURCE_LITERAL_H
#define SMD_SOURCE_LITERAL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    const uint8_t *at;
    const uint8_t *end;
    bool utf8; /* otherwise Latin-1 */
} smd_literal_t;

/* Takes `token` if it comes next. */
bool smd_literal_take(smd_literal_t *text, const char *token);
bool smd_literal_at_end(smd_literal_t *text);
bool smd_literal_number(smd_literal_t *text, uint64_t *out);

/* Gives UTF-8, cut to size - 1 bytes. A string with a NUL is not accepted. */
bool smd_literal_string(smd_literal_t *text, char *out, size_t size);

/* After an item: takes a comma, or finds that `closer` comes next. */
bool smd_literal_separator(smd_literal_t *text, const char *closer);

#endif
