#include "screen.h"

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
    MOST_COLUMNS = 12,
    TEXT_SIZE = 4 * SMD_MESSAGE_SIZE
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

void print_text(FILE *out, const char *text)
{
    char safe[TEXT_SIZE];

    smd_text_escape(safe, sizeof safe, text);
    fputs(safe, out);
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
    snprintf(cell->text, size, "%s%s%s", tint != PLAIN ? colour(tint) : "", text,
             tint != PLAIN ? colour(PLAIN) : "");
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
    char text[SMD_MESSAGE_SIZE], safe[TEXT_SIZE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    smd_text_escape(safe, sizeof safe, text);
    add_cell(grid, tint, safe, width_of(safe));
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
    size_t column = 0, owed = 0; /* spaces are put off, so that no line ends in any */

    for (cell_t *cell = grid->first, *next; cell != NULL; cell = next) {
        size_t padding = grid->widths[column] - cell->width;

        if (grid->used[column]) {
            owed += grid->to_the_right[column] ? padding : 0;
            if (cell->width > 0) {
                fprintf(out, "%*s%s", (int)owed, "", cell->text);
                owed = 0;
            }
            owed += 2 + (grid->to_the_right[column] ? 0 : padding);
        }
        if (++column == grid->columns) {
            fputc('\n', out);
            column = owed = 0;
        }
        next = cell->next;
        free(cell);
    }
    free(grid);
}

void screen_replace(const char *text)
{
    struct winsize window;

    if (!is_terminal || ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0 || window.ws_row < 3) {
        printf("%s\n", text);
        return;
    }
    /* Overwriting line by line does not flicker. Wrapping is off meanwhile, so lines are rows. */
    fputs("\033[?7l\033[H", stdout);
    for (unsigned row = 2; *text != '\0' && row < window.ws_row; row++) {
        int length = (int)strcspn(text, "\n");
        printf("\033[2K%.*s\n", length, text);
        text += length + (text[length] != '\0');
    }
    printf("\033[J%s\033[?7h", *text != '\0' ? "(more: enlarge the window, or give a NAME)\n" : "");
}
