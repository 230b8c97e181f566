#include "console.h"

#include "../common/line.h"
#include "base/system.h"
#include "base/text.h"
#include "base/wait.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define CLEAR_LINE     "\r\033[K"
#define REDRAW_SECONDS 0.1

enum {
    BAR_WIDTH = 24
};

static atomic_bool bar_shown; /* a warning may come from any thread */

void console_clear(void)
{
    if (atomic_exchange(&bar_shown, false))
        fputs(CLEAR_LINE, stderr);
}

void console_say(const char *format, ...)
{
    char raw[2 * SMD_MESSAGE_SIZE], safe[4 * sizeof raw];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    smd_text_escape(safe, sizeof safe, raw);
    console_clear();
    fprintf(stderr, "shmds-load: %s\n", safe);
}

/* The columns that a bar may take; 0 where there should be none. */
static int usable_width(void)
{
    const char *kind = smd_env("TERM");
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    struct winsize window;

    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) != 0 ||
        (kind != NULL && strcmp(kind, "dumb") == 0) || (foreground > 0 && foreground != getpgrp()))
        return 0;
    return (window.ws_col > 0 ? window.ws_col : 80) - 1;
}

/* If the line is wider than `width`, the bar itself is left out, so that the figures stay. */
static void format_bar(char *out, size_t size, int width, const char *stage, uint64_t done,
                       uint64_t total)
{
    double share = done < total ? (double)done / (double)total : 1;
    char bar[BAR_WIDTH + 1] = {0}, figures[64];

    memset(bar, '#', (size_t)(share * BAR_WIDTH));
    snprintf(figures, sizeof figures, "%3d%%  %s of %s", (int)(share * 100), SMD_SIZE(done),
             SMD_SIZE(total));
    if (snprintf(out, size, "%-10s [%-*s] %s", stage, BAR_WIDTH, bar, figures) > width)
        snprintf(out, size, "%s %s", stage, figures);
}

void console_progress(const char *stage, uint64_t done, uint64_t total)
{
    static char last_stage[32];
    static double next_redraw;
    char line[128];

    if (smd_now() < next_redraw && strcmp(stage, last_stage) == 0)
        return;
    next_redraw = smd_now() + REDRAW_SECONDS;
    snprintf(last_stage, sizeof last_stage, "%s", stage);
    int width = usable_width();
    if (width == 0)
        return;

    if (total > 0)
        format_bar(line, sizeof line, width, stage, done, total);
    else
        snprintf(line, sizeof line, "%s...", stage);
    fputs(CLEAR_LINE, stderr);
    line_print_cut(stderr, line, strlen(line), (size_t)width);
    bar_shown = true;
}
