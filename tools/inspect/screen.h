/* Colours, tables and redrawing, for a terminal or for a pipe or file. */
#ifndef INSPECT_SCREEN_H
#define INSPECT_SCREEN_H

#include "base/error.h"

#include <stdbool.h>
#include <stdio.h>

typedef enum {
    PLAIN,
    HEADING,
    SHARED,
    PRIVATE,
    GOOD,
    BAD
} colour_t;

/* Chooses colours and characters to suit standard output and the environment. */
void screen_start(void);
bool screen_is_terminal(void);

/* What to print to turn a colour on; PLAIN turns it off. Empty where there is no colour. */
const char *colour(colour_t which);

/* Prints untrusted text. Anything that a terminal could take as a command is escaped. */
void print_text(FILE *out, const char *text);

/* A table whose columns are as wide as their widest cell. */
typedef struct grid grid_t;

/* `headings` is like "NAME\t>SIZE": a column marked with > is aligned right. */
grid_t *grid_new(const char *headings);
/* Adds the next cell, row by row. Its text is escaped as by print_text(). */
void grid_cell(grid_t *grid, colour_t tint, const char *format, ...) SMD_PRINTF(3, 4);
/* A bar in two colours, on a scale that ends at `most`. */
void grid_bar(grid_t *grid, uint64_t shared, uint64_t private, uint64_t most);
/* Prints and frees it. A column whose cells are all empty is left out. */
void grid_finish(grid_t *grid, FILE *out);

/* The character that bars use for SHARED or PRIVATE memory. */
const char *bar_glyph(colour_t which);

/* Replaces the screen with as much of `text` as fits. A pipe or file gets all of it. */
void screen_replace(const char *text);

#endif
