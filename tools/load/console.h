/* Messages and the progress bar, on standard error. */
#ifndef TOOLS_LOAD_CONSOLE_H
#define TOOLS_LOAD_CONSOLE_H

#include "base/error.h"

/* One line, in place of any bar, with control characters escaped. */
void console_say(const char *format, ...) SMD_PRINTF(1, 2);

/* Draws the bar, if standard error is a terminal and this job is in its foreground. */
void console_progress(const char *stage, uint64_t done, uint64_t total);
void console_clear(void);

#endif
