/* Sources written as text: FILE, COLUMN=FILE and COLUMN=FILE:MEMBER. */
#include "source/source.h"

#include "base/error.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Cuts `text` in place. */
static shmds_source_t split(char *text)
{
    shmds_source_t source = {.struct_size = sizeof source, .path = text};
    char *equals = strchr(text, '=');

    if (equals != NULL && access(text, F_OK) != 0) {
        *equals = '\0';
        source.column = text;
        source.path = text = equals + 1;
    }
    char *colon = strrchr(text, ':');
    if (colon != NULL && access(text, F_OK) != 0) {
        *colon = '\0';
        source.member = colon + 1;
    }
    return source;
}

shmds_status_t smd_sources_parse(const char *const *texts, size_t count, shmds_source_t **out)
{
    size_t size = 1;

    for (size_t i = 0; i < count; i++) {
        if (texts == NULL || texts[i] == NULL)
            return smd_fail(SHMDS_E_INVALID, "source %zu is NULL; give a file's path", i);
        size += sizeof **out + strlen(texts[i]) + 1;
    }
    shmds_source_t *sources = malloc(size);
    if (sources == NULL)
        return smd_fail_memory("the list of sources");

    char *copy = (char *)(sources + count);
    for (size_t i = 0; i < count; i++) {
        char *end = stpcpy(copy, texts[i]);

        sources[i] = split(copy);
        copy = end + 1;
    }
    *out = sources;
    return SHMDS_OK;
}
