#include "line.h"

#include "base/text.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>
#include <wchar.h>

#define CUT_MARK " ..."

/* Where the locale does not know the character, the terminal may show it as one wide character or
 * byte by byte. Its size in bytes is enough for both. */
static size_t columns_of(uint32_t code, size_t size)
{
    int columns = wcwidth((wchar_t)code);

    return columns >= 0 ? (size_t)columns : size;
}

/* Whether the line may end before the space at `at`. */
static bool ends_word(const char *at, uint32_t previous)
{
    bool is_before_unit = previous < 0x80 && isdigit((int)previous) && at[1] != ' ';

    return previous != ' ' && !is_before_unit;
}

void line_print_cut(FILE *out, const char *text, size_t length, size_t columns)
{
    const char *at = text, *end = text + length, *cut = text;
    uint32_t code = ' ';
    size_t used = 0;

    while (at < end && used <= columns) {
        if (*at == '\033') {
            at += strcspn(at, "m") + 1;
            continue;
        }
        if (*at == ' ' && ends_word(at, code) && used + strlen(CUT_MARK) <= columns)
            cut = at;
        size_t size = smd_text_decode(at, &code);
        size += size == 0;
        used += columns_of(code, size);
        at += size;
    }
    if (used <= columns) {
        fwrite(text, 1, length, out);
        return;
    }
    fwrite(text, 1, (size_t)(cut - text), out);
    if (memchr(text, '\033', (size_t)(cut - text)) != NULL)
        fputs("\033[0m", out); /* the code that ends the colour may have been cut off */
    const char *mark = cut > text ? CUT_MARK : &CUT_MARK[1];
    if (strlen(mark) <= columns)
        fputs(mark, out);
}
