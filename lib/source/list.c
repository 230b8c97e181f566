/* The library's own copy of a caller's sources. Another thread or a progress callback may change
 * the caller's strings and shapes during a load, so nothing after this file reads them. */
#include "source/source.h"

#include "base/error.h"
#include "base/options.h"
#include "source/pattern.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Of a source's strings. Each is measured once, so a string that grows cannot overflow its copy. */
typedef struct {
    size_t path, column, member, dtype;
} lengths_t;

static size_t length_of(const char *text, size_t *total)
{
    size_t length = text != NULL ? strlen(text) : 0;

    *total += length + 1;
    return length;
}

static const char *copy_text(char **next, const char *text, size_t length)
{
    char *copy = *next;

    if (text == NULL)
        return NULL;
    memcpy(copy, text, length);
    copy[length] = '\0';
    *next += length + 1;
    return copy;
}

/* 0 for a shape that is not valid, which smd_sources_stat() refuses later. */
static size_t extents_to_copy(const shmds_source_t *source)
{
    return source->shape != NULL && source->ndim <= SHMDS_MAX_DIMS ? source->ndim : 0;
}

/* The structs in `from` are ours, but point to the caller's memory. The result is one block: the
 * structs, then the shapes, then the strings. */
static shmds_status_t copy_sources(const shmds_source_t *from, size_t count, shmds_source_t **out)
{
    lengths_t *lengths = calloc(count + 1, sizeof *lengths);
    size_t extents = 0, text_size = 1;

    if (lengths == NULL)
        return smd_fail_memory("the list of sources");
    for (size_t i = 0; i < count; i++) {
        lengths[i].path = length_of(from[i].path, &text_size);
        lengths[i].column = length_of(from[i].column, &text_size);
        lengths[i].member = length_of(from[i].member, &text_size);
        lengths[i].dtype = length_of(from[i].dtype, &text_size);
        extents += extents_to_copy(&from[i]);
    }
    shmds_source_t *to = malloc(count * sizeof *to + extents * sizeof *to->shape + text_size);
    if (to == NULL) {
        free(lengths);
        return smd_fail_memory("the list of sources");
    }

    uint64_t *shape = (uint64_t *)(to + count);
    char *text = (char *)(shape + extents);
    for (size_t i = 0; i < count; i++) {
        size_t ndim = extents_to_copy(&from[i]);

        to[i] = from[i];
        to[i].path = copy_text(&text, from[i].path, lengths[i].path);
        to[i].column = copy_text(&text, from[i].column, lengths[i].column);
        to[i].member = copy_text(&text, from[i].member, lengths[i].member);
        to[i].dtype = copy_text(&text, from[i].dtype, lengths[i].dtype);
        to[i].shape = ndim > 0 ? memcpy(shape, from[i].shape, ndim * sizeof *shape) : NULL;
        shape += ndim;
    }
    free(lengths);
    *out = to;
    return SHMDS_OK;
}

shmds_status_t smd_sources_import(const shmds_source_t *given, size_t count, shmds_source_t **out)
{
    void *structs;

    SMD_TRY(smd_import_array(&structs, sizeof *given, given, count));
    shmds_status_t status = copy_sources(structs, count, out);
    free(structs);
    return status;
}

/* Whether the text is a path as it stands. A pattern such as year=2024/part-?.npy counts if it
 * matches. */
static shmds_status_t check_path(const char *text, bool *is_path)
{
    smd_paths_t matches = {0};
    shmds_status_t status = smd_paths_add_matches(&matches, text);

    *is_path = status == SHMDS_OK && access(matches.items[0], F_OK) == 0;
    smd_paths_free(&matches);
    return status == SHMDS_E_NOT_FOUND || status == SHMDS_E_INVALID ? SHMDS_OK : status;
}

/* Cuts the source's path in place. */
static shmds_status_t split(shmds_source_t *source)
{
    char *text = (char *)source->path, *equals = strchr(text, '=');
    bool is_path = true;

    source->struct_size = sizeof *source;
    if (equals != NULL)
        SMD_TRY(check_path(text, &is_path));
    if (equals != NULL && !is_path) {
        *equals = '\0';
        source->column = text;
        source->path = text = equals + 1;
    }
    char *colon = strrchr(text, ':');
    if (colon != NULL)
        SMD_TRY(check_path(text, &is_path));
    if (colon != NULL && !is_path) {
        *colon = '\0';
        source->member = colon + 1;
    }
    return SHMDS_OK;
}

shmds_status_t smd_sources_from_paths(const char *const *paths, size_t count, shmds_source_t **out)
{
    shmds_source_t *unsplit = calloc(count > 0 ? count : 1, sizeof *unsplit);
    shmds_status_t status = SHMDS_OK;

    if (unsplit == NULL)
        return smd_fail_memory("the list of sources");
    for (size_t i = 0; i < count && status == SHMDS_OK; i++) {
        unsplit[i].path = paths != NULL ? paths[i] : NULL;
        if (unsplit[i].path == NULL)
            status = smd_fail(SHMDS_E_INVALID, "source %zu is NULL; give a file's path", i);
    }
    if (status == SHMDS_OK)
        status = copy_sources(unsplit, count, out);
    free(unsplit);
    return status;
}

shmds_status_t smd_sources_parse(const char *const *texts, size_t count, shmds_source_t **out)
{
    shmds_status_t status = SHMDS_OK;
    shmds_source_t *sources;

    SMD_TRY(smd_sources_from_paths(texts, count, &sources));
    for (size_t i = 0; i < count && status == SHMDS_OK; i++)
        status = split(&sources[i]);
    if (status == SHMDS_OK)
        *out = sources;
    else
        free(sources);
    return status;
}
