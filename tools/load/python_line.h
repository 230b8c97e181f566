/* Advice for the files that only the Python package reads. */
#ifndef TOOLS_LOAD_PYTHON_LINE_H
#define TOOLS_LOAD_PYTHON_LINE_H

#include "arguments.h"

/* If a source is such a file, prints the Python line that loads it. */
void python_line_print(const arguments_t *arguments);

#endif
