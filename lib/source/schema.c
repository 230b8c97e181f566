#include "source/schema.h"

#include "base/dtype.h"
#include "base/error.h"
#include "base/list.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(shmds_column_spec_t *const *)a)->name,
                  (*(shmds_column_spec_t *const *)b)->name);
}

shmds_status_t smd_schema_index(smd_schema_t *schema)
{
    if (schema->count == 0)
        return smd_fail(SHMDS_E_INVALID, "every source is a mask; add the values that they mask");
    shmds_column_spec_t **sorted = malloc(schema->count * sizeof *sorted);
    if (sorted == NULL)
        return smd_fail_memory("the list of columns");
    schema->by_name = sorted;

    for (size_t i = 0; i < schema->count; i++)
        sorted[i] = &schema->specs[i];
    qsort(sorted, schema->count, sizeof *sorted, compare_names);
    for (size_t i = 1; i < schema->count; i++)
        if (compare_names(&sorted[i - 1], &sorted[i]) == 0)
            return smd_fail(SHMDS_E_INVALID,
                            "two columns would be named \"%s\"; name them with COLUMN=FILE",
                            sorted[i]->name);
    return SHMDS_OK;
}

void smd_schema_free(smd_schema_t *schema)
{
    for (size_t i = 0; i < schema->count; i++)
        free((void *)schema->specs[i].shape);
    free(schema->specs);
    free(schema->by_name);
}

typedef struct {
    char text[160];
} shape_text_t;

static shape_text_t shape_text(uint64_t rows, size_t ndim, const uint64_t *shape)
{
    shape_text_t out;
    size_t used = (size_t)snprintf(out.text, sizeof out.text, "%" PRIu64, rows);

    for (size_t i = 0; i < ndim && used < sizeof out.text; i++)
        used += (size_t)snprintf(out.text + used, sizeof out.text - used, ", %" PRIu64, shape[i]);
    return out;
}

static shmds_status_t check_type(const shmds_column_spec_t *given, const shmds_column_spec_t *spec,
                                 bool is_mask)
{
    smd_dtype_t dtype;

    SMD_TRY(smd_dtype_parse(given->dtype, &dtype));
    if (is_mask ? smd_type_size(dtype.type) != 1 : strcmp(given->dtype, spec->dtype) != 0)
        return smd_fail(SHMDS_E_INVALID, "it holds %s, but \"%s\" needs %s; convert it",
                        given->dtype, spec->name,
                        is_mask ? "a mask of bool, uint8 or int8" : spec->dtype);
    if (is_mask && (given->masked || given->ragged || spec->ragged))
        return smd_fail(SHMDS_E_INVALID,
                        "it cannot be the mask of \"%s\": a mask must have no missing values, and "
                        "neither it nor its column may be ragged; leave the mask out",
                        spec->name);
    return SHMDS_OK;
}

/* The column that `given` fills or masks, if their types and shapes fit exactly. */
static shmds_status_t match(const smd_schema_t *schema, const shmds_column_spec_t *given,
                            uint64_t rows, shmds_column_spec_t **out)
{
    shmds_column_spec_t **entry =
        bsearch(&given, schema->by_name, schema->count, sizeof given, compare_names);

    if (entry == NULL)
        return smd_fail(SHMDS_E_INVALID,
                        "no source gives a column \"%s\"; name the column that this one masks",
                        given->name);
    shmds_column_spec_t *spec = *entry;
    SMD_TRY(check_type(given, spec, schema->source_is_mask));
    if (rows != schema->rows || given->ndim != spec->ndim ||
        (spec->ndim > 0 &&
         memcmp(given->shape, spec->shape, spec->ndim * sizeof *spec->shape) != 0))
        return smd_fail(SHMDS_E_INVALID,
                        "its shape is (%s) but that of \"%s\" is (%s); give one value for each "
                        "element",
                        shape_text(rows, given->ndim, given->shape).text, spec->name,
                        shape_text(schema->rows, spec->ndim, spec->shape).text);
    *out = spec;
    return SHMDS_OK;
}

static shmds_status_t add_mask(smd_schema_t *schema, const shmds_column_spec_t *mask, uint64_t rows)
{
    shmds_column_spec_t *spec;

    SMD_TRY(match(schema, mask, rows, &spec));
    if (spec->masked)
        return smd_fail(SHMDS_E_INVALID, "\"%s\" has a mask already; give only one", spec->name);
    spec->masked = true;
    return SHMDS_OK;
}

static shmds_status_t add_column(smd_schema_t *schema, const shmds_column_spec_t *column,
                                 uint64_t rows)
{
    if (schema->count > 0 && rows != schema->rows)
        return smd_fail(SHMDS_E_INVALID,
                        "\"%s\" has %" PRIu64 " rows but \"%s\" has %" PRIu64 ", and columns "
                        "must have equally many; load them as separate datasets",
                        column->name, rows, schema->specs[0].name, schema->rows);
    if (schema->count == SHMDS_MAX_COLUMNS)
        return smd_fail(SHMDS_E_INVALID, "there are more than %d columns; stack them into a matrix",
                        SHMDS_MAX_COLUMNS);
    shmds_column_spec_t *specs = smd_list_grow(schema->specs, schema->count, sizeof *specs);
    if (specs == NULL)
        return smd_fail_memory("the list of columns");
    schema->specs = specs;

    /* The shape, the name and the dtype share one block, which is freed through the shape. */
    uint64_t *shape =
        malloc(column->ndim * sizeof *shape + strlen(column->name) + strlen(column->dtype) + 2);
    if (shape == NULL)
        return smd_fail_memory("the list of columns");
    for (size_t i = 0; i < column->ndim; i++)
        shape[i] = column->shape[i];
    char *name = (char *)(shape + column->ndim);
    char *dtype = stpcpy(name, column->name) + 1;
    stpcpy(dtype, column->dtype);

    shmds_column_spec_t *spec = &specs[schema->count++];
    *spec = *column;
    spec->struct_size = sizeof *spec;
    spec->name = name;
    spec->dtype = dtype;
    spec->shape = shape;
    schema->rows = rows;
    return SHMDS_OK;
}

shmds_status_t smd_schema_add(smd_schema_t *schema, const shmds_column_spec_t *column,
                              uint64_t rows)
{
    if (*column->name == '\0')
        return smd_fail(SHMDS_E_FORMAT, "a column would have no name; write COLUMN=FILE");
    return schema->source_is_mask ? add_mask(schema, column, rows)
                                  : add_column(schema, column, rows);
}

shmds_status_t smd_fill_buffers(const smd_fill_t *fill, const shmds_column_spec_t *column,
                                uint64_t rows, shmds_buffers_t *out)
{
    bool is_mask = fill->schema->source_is_mask;
    shmds_column_spec_t *spec;

    SMD_TRY(match(fill->schema, column, rows, &spec));
    if (((is_mask || column->masked) && !spec->masked) || column->ragged != spec->ragged ||
        column->entries != spec->entries)
        return smd_fail(SHMDS_E_CONFLICT, "it changed while it was being loaded; load it again");
    const shmds_buffers_t *buffers = &fill->buffers[spec - fill->schema->specs];
    *out = is_mask ? (shmds_buffers_t){.data = buffers->mask} : *buffers;
    return SHMDS_OK;
}
