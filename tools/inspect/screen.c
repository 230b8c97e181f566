#include "screen.h"

#include "../common/line.h"
#include "base/checked.h"
#include "base/system.h"
#include "base/text.h"
#include "value.h"

#include <langinfo.h>
#include <locale.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

enum {
    BAR_WIDTH = 20,
    MOST_COLUMNS = 12
};

static bool is_terminal, has_colour, has_utf8;

void screen_start(void)
{
    const char *terminal = smd_env("TERM");

    setlocale(LC_CTYPE, "");
    has_utf8 = strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
    is_terminal = isatty(STDOUT_FILENO) && (terminal == NULL || strcmp(terminal, "dumb") != 0);
    has_colour = is_terminal && smd_env("NO_COLOR") == NULL;
}

const char *colour(colour_t which)
{
    static const char *const codes[] = {"\033[0m",  "\033[1m",  "\033[36m",
                                        "\033[33m", "\033[32m", "\033[1;31m"};

    return has_colour ? codes[which] : "";
}

const char *bar_glyph(colour_t which)
{
    if (which == SHARED)
        return has_utf8 ? "░" : "=";
    return has_utf8 ? "█" : "#";
}

/* `text` is valid UTF-8. */
static size_t width_of(const char *text)
{
    size_t width = 0;

    for (uint32_t code = 0; *text != '\0';) {
        text += smd_text_decode(text, &code);
        int columns = wcwidth((wchar_t)code);
        width += columns < 0 ? 1 : (size_t)columns;
    }
    return width;
}

/* Free the result. */
static char *escaped(const char *text)
{
    size_t size = 4 * strlen(text) + 1;
    char *safe = allocate(size);

    smd_text_escape(safe, size, text);
    return safe;
}

void print_text(FILE *out, const char *text)
{
    char *safe = escaped(text);

    fputs(safe, out);
    free(safe);
}

typedef struct cell {
    struct cell *next;
    size_t width;
    char text[]; /* with its colours */
} cell_t;

struct grid {
    size_t columns, cells;
    size_t widths[MOST_COLUMNS];
    bool to_the_right[MOST_COLUMNS], used[MOST_COLUMNS];
    cell_t *first, **end;
};

static void add_cell(grid_t *grid, colour_t tint, const char *text, size_t width)
{
    size_t size = strlen(colour(tint)) + strlen(text) + strlen(colour(PLAIN)) + 1;
    size_t column = grid->cells % grid->columns;
    cell_t *cell = allocate(sizeof *cell + size);

    *cell = (cell_t){NULL, width};
    if (tint == PLAIN)
        stpcpy(cell->text, text);
    else
        stpcpy(stpcpy(stpcpy(cell->text, colour(tint)), text), colour(PLAIN));
    *grid->end = cell;
    grid->end = &cell->next;
    grid->widths[column] = smd_max(grid->widths[column], width);
    grid->used[column] |= grid->cells++ >= grid->columns && width > 0;
}

grid_t *grid_new(const char *headings)
{
    grid_t *grid = allocate(sizeof *grid);

    *grid = (grid_t){.columns = 1, .end = &grid->first};
    for (const char *at = headings; *at != '\0'; at++)
        grid->columns += *at == '\t';
    for (size_t i = 0; i < grid->columns; i++) {
        grid->to_the_right[i] = *headings == '>';
        headings += grid->to_the_right[i];
        int length = (int)strcspn(headings, "\t");
        grid_cell(grid, HEADING, "%.*s", length, headings);
        headings += length + 1;
    }
    return grid;
}

void grid_cell(grid_t *grid, colour_t tint, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *text = format_text(format, arguments), *safe = escaped(text);
    va_end(arguments);
    add_cell(grid, tint, safe, width_of(safe));
    free(safe);
    free(text);
}

void grid_bar(grid_t *grid, uint64_t shared, uint64_t private, uint64_t most)
{
    char text[4 * BAR_WIDTH + 32], *end = text;
    double scale = BAR_WIDTH / (double)smd_max(smd_max(most, shared + private), 1);
    size_t width = (size_t)((double)(shared + private) * scale + 0.5);
    size_t split = (size_t)((double)shared * scale + 0.5);

    for (size_t i = 0; i < width; i++) {
        colour_t part = i < split ? SHARED : PRIVATE;
        end = stpcpy(stpcpy(end, i == 0 || i == split ? colour(part) : ""), bar_glyph(part));
    }
    stpcpy(end, colour(PLAIN));
    add_cell(grid, PLAIN, text, width);
}

void grid_finish(grid_t *grid, FILE *out)
{
    size_t column = 0, spaces = 0; /* printed only before a cell, so that no line ends in spaces */

    for (cell_t *cell = grid->first, *next; cell != NULL; cell = next) {
        size_t padding = grid->widths[column] - cell->width;

        if (grid->used[column]) {
            spaces += grid->to_the_right[column] ? padding : 0;
            if (cell->width > 0) {
                for (; spaces > 0; spaces--)
                    fputc_unlocked(' ', out);
                fputs(cell->text, out);
            }
            spaces += 2 + (grid->to_the_right[column] ? 0 : padding);
        }
        if (++column == grid->columns) {
            fputc('\n', out);
            column = spaces = 0;
        }
        next = cell->next;
        free(cell);
    }
    free(grid);
}

bool screen_is_terminal(void)
{
    return is_terminal;
}

static void replace_row(const char *line, size_t length, const struct winsize *window)
{
    /* The last column stays free: with the cursor on it, erasing the rest would erase it too. */
    line_print_cut(stdout, line, length, window->ws_col > 0 ? window->ws_col - 1u : SIZE_MAX);
    fputs("\033[K\n", stdout);
}

/* Overwriting row by row does not flicker. Wrapping stays on, because a terminal without it writes
 * whatever is too long into the last column, which makes up numbers. */
void screen_replace(const char *text)
{
    static const char more[] = "(more: enlarge the window, or give a NAME)";
    struct winsize window;

    if (!is_terminal || ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0 || window.ws_row < 3) {
        printf("%s\n", text);
        return;
    }
    fputs("\033[H", stdout);
    /* The last row is left for the cursor, so that the screen never scrolls. */
    for (unsigned rows_left = window.ws_row - 1u; *text != '\0' && rows_left > 0; rows_left--) {
        size_t length = strcspn(text, "\n");
        const char *next = text + length + (text[length] != '\0');

        if (rows_left == 1 && *next != '\0')
            replace_row(more, strlen(more), &window);
        else
            replace_row(text, length, &window);
        text = next;
    }
    fputs("\033[J", stdout);
}
