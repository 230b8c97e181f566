/* Making a dataset from files. */
#include "base/error.h"
#include "create/once.h"
#include "source/source.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const shmds_source_t *sources; /* as given, with their patterns */
    size_t count;
    shmds_source_t *files;
    size_t file_count;
    char *key;
} load_t;

/* Call forget_files() afterwards, even if it fails. */
static shmds_status_t find_files(load_t *load)
{
    SMD_TRY(smd_sources_expand(load->sources, load->count, &load->files, &load->file_count));
    return smd_sources_key(load->files, load->file_count, &load->key);
}

static void forget_files(load_t *load)
{
    free(load->files);
    free(load->key);
}

static shmds_status_t keep_attrs(shmds_draft_t *draft, const smd_reader_t *reader)
{
    char *attrs;

    SMD_TRY(smd_reader_attrs(reader, &attrs));
    shmds_status_t status = attrs != NULL ? shmds_draft_set_attrs(draft, attrs) : SHMDS_OK;
    free(attrs);
    return status;
}

static shmds_status_t fill(shmds_draft_t *draft, smd_reader_t *reader)
{
    size_t count;
    const shmds_column_spec_t *columns = smd_reader_columns(reader, &count);

    SMD_TRY(keep_attrs(draft, reader));
    SMD_TRY(shmds_draft_define(draft, smd_reader_rows(reader), columns, count));
    if (draft->segment ==
        NULL) /* this host has the replica already; only other hosts need to read */
        return SHMDS_OK;
    shmds_buffers_t *targets = calloc(count, sizeof *targets);
    if (targets == NULL)
        return smd_fail_memory("a list of columns");
    for (size_t i = 0; i < count; i++)
        targets[i] = smd_draft_column(draft, i);
    shmds_status_t status = smd_reader_fill(reader, draft->range, targets, &draft->progress);
    free(targets);
    return status;
}

/* The key was made before any wait. If a file has changed since, the dataset would be stored under
 * a key that describes other contents. */
static shmds_status_t check_unchanged(const load_t *load)
{
    load_t again = {.sources = load->sources, .count = load->count};
    shmds_status_t status = find_files(&again);

    if (status == SHMDS_OK && strcmp(again.key, load->key) != 0)
        status = smd_fail(SHMDS_E_CONFLICT, "the files changed while they were being loaded; wait "
                                            "for their writer to finish, and load again");
    forget_files(&again);
    return status;
}

static shmds_status_t read_files(void *context, shmds_draft_t *draft)
{
    const load_t *load = context;
    smd_reader_t *reader;

    /* One rank on each host reads, and the others learn the columns from it. */
    if (draft->collective != NULL && shmds_group_local_rank(draft->collective->group) != 0)
        return shmds_draft_define(draft, 0, NULL, 0);
    SMD_TRY(smd_reader_open(smd_source_formats, load->files, load->file_count, &draft->progress,
                            &reader));
    shmds_status_t status = fill(draft, reader);
    smd_reader_close(reader);
    return status == SHMDS_OK ? check_unchanged(load) : status;
}

/* Frees `sources`. */
static shmds_status_t load_from(const char *name, shmds_source_t *sources, size_t count,
                                const shmds_create_options_t *options, shmds_dataset_t **out)
{
    load_t load = {.sources = sources, .count = count};
    shmds_status_t status = find_files(&load);

    if (status == SHMDS_OK)
        status = smd_make_once(SMD_CALL_LOAD, name, load.key, read_files, &load, options, out);
    else
        status = smd_collective_refuse(options, status);
    forget_files(&load);
    free(sources);
    return status;
}

shmds_status_t shmds_load(const char *name, const char *const *sources, size_t count,
                          const shmds_create_options_t *options, shmds_dataset_t **out)
{
    shmds_source_t *parsed;
    shmds_create_options_t own;

    SMD_TRY(smd_collective_import(options, &own));
    SMD_REQUIRE_COLLECTIVELY(&own, sources);
    SMD_REQUIRE_COLLECTIVELY(&own, out);
    SMD_TRY_COLLECTIVELY(&own, smd_sources_parse(sources, count, &parsed));
    return load_from(name, parsed, count, &own, out);
}

shmds_status_t shmds_load_sources(const char *name, const shmds_source_t *sources, size_t count,
                                  const shmds_create_options_t *options, shmds_dataset_t **out)
{
    shmds_source_t *imported;
    shmds_create_options_t own;

    SMD_TRY(smd_collective_import(options, &own));
    SMD_REQUIRE_COLLECTIVELY(&own, sources);
    SMD_REQUIRE_COLLECTIVELY(&own, out);
    SMD_TRY_COLLECTIVELY(&own, smd_sources_import(sources, count, &imported));
    return load_from(name, imported, count, &own, out);
}
