/* Writing JSON. */
#ifndef SMD_BASE_JSON_H
#define SMD_BASE_JSON_H

#include <jansson.h>
#include <stdlib.h>

/* Like json_dumps(), which can drop part of a key and still succeed when memory is short. */
static inline char *smd_json_text(const json_t *value, size_t flags)
{
    size_t size = json_dumpb(value, NULL, 0, flags);
    char *text = size > 0 ? calloc(size + 1, 1) : NULL;

    if (text != NULL && json_dumpb(value, text, size, flags) == size)
        return text;
    free(text);
    return NULL;
}

#endif
