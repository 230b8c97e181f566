#include "source/columns.h"

#include "base/error.h"
#include "base/list.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* The column that a field would make. */
typedef struct {
    char name[SHMDS_MAX_COLUMN_NAME + 1];
    const smd_dtype_t *dtype;
    size_t ndim;
    uint64_t shape[SHMDS_MAX_DIMS];
} outline_t;

static shmds_status_t outline(const smd_found_t *found, size_t index, outline_t *out)
{
    const smd_array_t *array = found->array;
    const smd_field_t *field = &array->fields[index];

    out->dtype = &field->dtype;
    out->ndim = 0;
    for (size_t i = 1; i < array->ndim; i++)
        out->shape[out->ndim++] = array->shape[i];
    for (size_t i = 0; i < field->ndim; i++)
        out->shape[out->ndim++] = field->shape[i];
    SMD_TRY(smd_column_name(found->name, field->name, out->name));
    if (*out->name == '\0')
        return smd_fail(SHMDS_E_FORMAT, "a column would have no name; write COLUMN=FILE");
    return SHMDS_OK;
}

static shmds_status_t append(smd_columns_t *columns, const outline_t *column)
{
    size_t shape_size = column->ndim * sizeof *column->shape;

    if (columns->count == SHMDS_MAX_COLUMNS)
        return smd_fail(SHMDS_E_INVALID, "there are more than %d columns; stack them into a matrix",
                        SHMDS_MAX_COLUMNS);
    shmds_column_spec_t *specs = smd_list_grow(columns->specs, columns->count, sizeof *specs);
    if (specs == NULL)
        return smd_fail_memory("the list of columns");
    columns->specs = specs;

    /* One block, which is freed through the shape. */
    uint64_t *shape = malloc(shape_size + strlen(column->name) + strlen(column->dtype->name) + 2);
    if (shape == NULL)
        return smd_fail_memory("the list of columns");
    char *name = mempcpy(shape, column->shape, shape_size);
    char *dtype = stpcpy(name, column->name) + 1;
    stpcpy(dtype, column->dtype->name);
    specs[columns->count++] = (shmds_column_spec_t){.struct_size = sizeof *specs,
                                                    .name = name,
                                                    .dtype = dtype,
                                                    .ndim = column->ndim,
                                                    .shape = shape};
    return SHMDS_OK;
}

shmds_status_t smd_columns_add(smd_columns_t *columns, const smd_found_t *found)
{
    uint64_t rows = found->array->shape[0];
    outline_t column;

    for (size_t i = 0; i < found->array->field_count; i++) {
        SMD_TRY(outline(found, i, &column));
        if (columns->count > 0 && rows != columns->rows)
            return smd_fail(SHMDS_E_INVALID,
                            "\"%s\" has %" PRIu64 " rows but \"%s\" has %" PRIu64 ", and columns "
                            "must have equally many; load them as separate datasets",
                            column.name, rows, columns->specs[0].name, columns->rows);
        SMD_TRY(append(columns, &column));
        columns->rows = rows;
    }
    return SHMDS_OK;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(shmds_column_spec_t *const *)a)->name,
                  (*(shmds_column_spec_t *const *)b)->name);
}

shmds_status_t smd_columns_index(smd_columns_t *columns)
{
    if (columns->count == 0)
        return smd_fail(SHMDS_E_INVALID, "every source is a mask; add the values that they mask");
    shmds_column_spec_t **sorted = malloc(columns->count * sizeof *sorted);
    if (sorted == NULL)
        return smd_fail_memory("the list of columns");
    columns->by_name = sorted;

    for (size_t i = 0; i < columns->count; i++)
        sorted[i] = &columns->specs[i];
    qsort(sorted, columns->count, sizeof *sorted, compare_names);
    for (size_t i = 1; i < columns->count; i++)
        if (compare_names(&sorted[i - 1], &sorted[i]) == 0)
            return smd_fail(SHMDS_E_INVALID,
                            "two columns would be named \"%s\"; name them with COLUMN=FILE",
                            sorted[i]->name);
    return SHMDS_OK;
}

void smd_columns_free(smd_columns_t *columns)
{
    for (size_t i = 0; i < columns->count; i++)
        free((void *)columns->specs[i].shape);
    free(columns->specs);
    free(columns->by_name);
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

static shmds_status_t check_fit(const outline_t *field, const smd_found_t *found,
                                const shmds_column_spec_t *spec, uint64_t rows)
{
    bool is_mask = found->source->is_mask;

    if (is_mask ? smd_type_size(field->dtype->type) != 1
                : strcmp(field->dtype->name, spec->dtype) != 0)
        return smd_fail(SHMDS_E_INVALID, "it holds %s, but \"%s\" needs %s; convert it",
                        field->dtype->name, spec->name,
                        is_mask ? "a mask of bool, uint8 or int8" : spec->dtype);
    if (found->array->shape[0] != rows || field->ndim != spec->ndim ||
        memcmp(field->shape, spec->shape, spec->ndim * sizeof *spec->shape) != 0)
        return smd_fail(SHMDS_E_INVALID,
                        "its shape is (%s) but that of \"%s\" is (%s); give one value for each "
                        "element",
                        shape_text(found->array->shape[0], field->ndim, field->shape).text,
                        spec->name, shape_text(rows, spec->ndim, spec->shape).text);
    return SHMDS_OK;
}

shmds_status_t smd_columns_match(const smd_columns_t *columns, const smd_found_t *found,
                                 size_t field, shmds_column_spec_t **out)
{
    outline_t wanted;

    SMD_TRY(outline(found, field, &wanted));
    const shmds_column_spec_t *key = &(shmds_column_spec_t){.name = wanted.name};
    shmds_column_spec_t **spec =
        bsearch(&key, columns->by_name, columns->count, sizeof key, compare_names);
    if (spec == NULL)
        return smd_fail(SHMDS_E_INVALID,
                        "no source gives a column \"%s\"; name the column that this one masks",
                        wanted.name);
    SMD_TRY(check_fit(&wanted, found, *spec, columns->rows));
    *out = *spec;
    return SHMDS_OK;
}
