/* Making a dataset under a name that must be free. */
#include "base/error.h"
#include "collective/collective.h"
#include "draft/columns.h"

#include <stdlib.h>

static shmds_status_t claim(smd_call_t call, const char *name, const shmds_create_options_t *given,
                            shmds_draft_t **out)
{
    shmds_create_options_t options;
    smd_name_t resolved;

    if (smd_collective_group(given) != NULL)
        return smd_collective_begin(call, name, "", given, out);
    SMD_TRY(smd_draft_prepare(name, given, &options, &resolved));
    SMD_TRY(smd_draft_claim(&resolved, "", &options, out));
    return *out != NULL ? SHMDS_OK : smd_fail_exists(&resolved);
}

static shmds_status_t start(smd_call_t call, const char *name, uint64_t rows,
                            const shmds_column_spec_t *columns, size_t count,
                            const shmds_create_options_t *given, shmds_draft_t **out)
{
    shmds_draft_t *draft;

    SMD_TRY(claim(call, name, given, &draft));
    shmds_status_t status = shmds_draft_define(draft, rows, columns, count);
    if (status != SHMDS_OK) {
        shmds_draft_release(draft);
        return status;
    }
    *out = draft;
    return SHMDS_OK;
}

shmds_status_t shmds_build(const char *name, uint64_t rows, const shmds_column_spec_t *columns,
                           size_t count, const shmds_create_options_t *options, shmds_draft_t **out)
{
    SMD_REQUIRE_COLLECTIVELY(options, out);
    return start(SMD_CALL_BUILD, name, rows, columns, count, options, out);
}

static shmds_status_t require_data(const shmds_column_spec_t *columns, size_t count, uint64_t rows)
{
    shmds_column_spec_t *specs;

    SMD_TRY(smd_columns_import(columns, count, rows, &specs));
    shmds_status_t status = smd_columns_require_data(specs, count, rows);
    free(specs);
    return status;
}

shmds_status_t shmds_create(const char *name, uint64_t rows, const shmds_column_spec_t *columns,
                            size_t count, const shmds_create_options_t *options,
                            shmds_dataset_t **out)
{
    shmds_draft_t *draft;

    SMD_REQUIRE_COLLECTIVELY(options, out);
    SMD_TRY_COLLECTIVELY(options, require_data(columns, count, rows));
    SMD_TRY(start(SMD_CALL_CREATE, name, rows, columns, count, options, &draft));
    shmds_status_t status = shmds_draft_seal(draft, out);
    shmds_draft_release(draft);
    return status;
}
