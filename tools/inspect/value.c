#include "value.h"

#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *require_memory(void *memory)
{
    if (memory == NULL) {
        fputs("shmds-inspect: out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
    return memory;
}

void *allocate(size_t size)
{
    return require_memory(malloc(size > 0 ? size : 1));
}

char *format_text(const char *format, va_list arguments)
{
    char *text;

    return require_memory(vasprintf(&text, format, arguments) >= 0 ? text : NULL);
}

json_t *text_value(const char *text)
{
    json_t *value = json_string(text); /* NULL unless it is valid UTF-8 */

    if (value != NULL)
        return value;
    char *valid = allocate(4 * strlen(text) + 1), *end = valid;

    while (*text != '\0') {
        uint32_t code;
        size_t length = smd_text_decode(text, &code);

        if (length == 0)
            end += sprintf(end, "\\x%02x", (unsigned char)*text++);
        for (; length > 0; length--)
            *end++ = *text++;
    }
    value = json_stringn_nocheck(valid, (size_t)(end - valid));
    free(valid);
    return value;
}

json_t *set_array(json_t *object, const char *key)
{
    json_object_set_new_nocheck(object, key, json_array());
    return json_object_get(object, key);
}

json_t *set_object(json_t *object, const char *key)
{
    json_object_set_new_nocheck(object, key, json_object());
    return json_object_get(object, key);
}

json_t *append_object(json_t *array)
{
    json_array_append_new(array, json_object());
    return json_array_get(array, json_array_size(array) - 1);
}

void print_json(const json_t *value)
{
    json_dumpf(value, stdout, JSON_ENSURE_ASCII);
    putchar('\n');
}
