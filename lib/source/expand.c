/* From sources as the caller wrote them to one source for each file. */
#include "source/source.h"

#include "base/error.h"
#include "base/list.h"
#include "source/pattern.h"

#include <string.h>

typedef struct {
    smd_paths_t paths;
    shmds_source_t *items;
    size_t count;
} list_t;

static shmds_status_t inherit(shmds_source_t *source, const list_t *list)
{
    if (list->count == 0)
        return smd_fail(SHMDS_E_INVALID,
                        "the first source has none before it to continue; put it after one");
    const shmds_source_t *before = &list->items[list->count - 1];
    if ((source->is_mask && !before->is_mask) ||
        (source->column != NULL &&
         (before->column == NULL || strcmp(source->column, before->column) != 0)))
        return smd_fail(SHMDS_E_INVALID,
                        "%s continues %s, so it cannot be another column or a mask; name the "
                        "column only for the first file",
                        source->path, before->path);
    source->column = before->column;
    source->is_mask = before->is_mask;
    return SHMDS_OK;
}

static shmds_status_t add_source(list_t *list, shmds_source_t source, smd_dtype_name_t *dtype)
{
    if (source.path == NULL || *source.path == '\0')
        return smd_fail(SHMDS_E_INVALID, "a source has no path; write FILE or COLUMN=FILE");
    if (source.dtype != NULL)
        SMD_TRY(smd_source_spell_out(&source, dtype));
    if (source.continues)
        SMD_TRY(inherit(&source, list));
    SMD_TRY(smd_paths_add_matches(&list->paths, source.path));

    for (source.struct_size = sizeof source; list->count < list->paths.count; list->count++) {
        shmds_source_t *items = smd_list_grow(list->items, list->count, sizeof *items);
        if (items == NULL)
            return smd_fail_memory("the list of sources");
        list->items = items;
        source.path = list->paths.items[list->count];
        items[list->count] = source;
        source.continues = true;
    }
    return SHMDS_OK;
}

shmds_status_t smd_sources_expand(const shmds_source_t *sources, size_t count, shmds_source_t **out,
                                  size_t *out_count)
{
    smd_dtype_name_t *dtypes = calloc(count + 1, sizeof *dtypes);
    shmds_status_t status = dtypes != NULL ? SHMDS_OK : smd_fail_memory("the list of sources");
    list_t list = {0};

    for (size_t i = 0; i < count && status == SHMDS_OK; i++)
        status = add_source(&list, sources[i], &dtypes[i]);
    if (status == SHMDS_OK)
        status = smd_sources_import(list.items, list.count, out);
    if (status == SHMDS_OK)
        *out_count = list.count;
    smd_paths_free(&list.paths);
    free(list.items);
    free(dtypes);
    return status;
}
