/* Making a dataset under a name that must be free. */
#include "base/error.h"
#include "build/columns.h"
#include "build/draft.h"

#include <stdlib.h>

static shmds_status_t start(const char *name, uint64_t rows, const shmds_column_spec_t *columns,
                            size_t count, const shmds_create_options_t *given, shmds_draft_t **out)
{
    shmds_create_options_t options;
    shmds_draft_t *draft;
    smd_name_t resolved;

    SMD_TRY(smd_draft_prepare(name, given, &options, &resolved));
    SMD_TRY(smd_draft_claim(&resolved, "", &options, &draft));
    if (draft == NULL)
        return smd_fail(SHMDS_E_EXISTS,
                        "namespace \"%s\" already has a dataset \"%s\"; open it, remove it, or use "
                        "another name",
                        resolved.name_space, resolved.name);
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
    SMD_REQUIRE(out);
    return start(name, rows, columns, count, options, out);
}

static bool has_elements(const shmds_column_spec_t *spec, uint64_t rows)
{
    for (size_t axis = 0; spec->shape != NULL && axis < spec->ndim; axis++)
        if (spec->shape[axis] == 0)
            return false;
    return (spec->ragged ? spec->entries : rows) > 0;
}

/* A forgotten pointer would otherwise give a column of zeros. */
static shmds_status_t require_data(const shmds_column_spec_t *columns, size_t count, uint64_t rows)
{
    shmds_status_t status = SHMDS_OK;
    shmds_column_spec_t *specs;

    SMD_TRY(smd_columns_import(columns, count, rows, &specs));
    for (size_t i = 0; i < count && status == SHMDS_OK; i++)
        if (specs[i].data == NULL && specs[i].ndim <= SHMDS_MAX_DIMS &&
            has_elements(&specs[i], rows))
            status = smd_fail(SHMDS_E_INVALID,
                              "column %zu has no data; set it, or use shmds_build to fill the "
                              "column in place",
                              i);
    free(specs);
    return status;
}

shmds_status_t shmds_create(const char *name, uint64_t rows, const shmds_column_spec_t *columns,
                            size_t count, const shmds_create_options_t *options,
                            shmds_dataset_t **out)
{
    shmds_draft_t *draft;

    SMD_REQUIRE(out);
    SMD_TRY(require_data(columns, count, rows));
    SMD_TRY(start(name, rows, columns, count, options, &draft));
    shmds_status_t status = shmds_draft_seal(draft, out);
    shmds_draft_release(draft);
    return status;
}
