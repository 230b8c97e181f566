#include "source/array.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/list.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static shmds_status_t fail_too_large(void)
{
    return smd_fail(SHMDS_E_FORMAT,
                    "it is damaged: its header describes more than 8 EiB; copy it again");
}

static shmds_status_t fail_too_deep(void)
{
    return smd_fail(SHMDS_E_FORMAT, "its rows have more than %d dimensions; reshape it",
                    SHMDS_MAX_DIMS);
}

shmds_status_t smd_column_name(const char *outer, const char *inner,
                               char out[SHMDS_MAX_COLUMN_NAME + 1])
{
    int length = snprintf(out, SHMDS_MAX_COLUMN_NAME + 1, "%s%s%s", outer != NULL ? outer : "",
                          outer != NULL && inner != NULL ? "." : "", inner != NULL ? inner : "");

    if (length > SHMDS_MAX_COLUMN_NAME)
        return smd_fail(SHMDS_E_FORMAT,
                        "the column name \"%.40s...\" has more than %d bytes; choose a shorter one",
                        out, SHMDS_MAX_COLUMN_NAME);
    return SHMDS_OK;
}

static shmds_status_t add_span(smd_array_t *array, smd_field_span_t span)
{
    if (array->span_count == SMD_MAX_FIELD_SPANS)
        return smd_fail(SHMDS_E_FORMAT,
                        "a record has more than %zu separate parts; save each field by itself",
                        SMD_MAX_FIELD_SPANS);
    smd_field_span_t *spans = smd_list_grow(array->spans, array->span_count, sizeof *spans);
    if (spans == NULL)
        return smd_fail_memory("a header");
    array->spans = spans;
    spans[array->span_count++] = span;
    return SHMDS_OK;
}

shmds_status_t smd_array_add_padding(smd_array_t *array, uint64_t size)
{
    return smd_add(array->item_size, size, &array->item_size) ? SHMDS_OK : fail_too_large();
}

shmds_status_t smd_array_add_field(smd_array_t *array, const char *name, const char *dtype,
                                   bool big_endian)
{
    smd_field_t field = {.swapped = big_endian != SMD_HOST_IS_BIG_ENDIAN};

    if (array->field_count == SHMDS_MAX_COLUMNS)
        return smd_fail(SHMDS_E_FORMAT, "it has more than %d fields; save it as a matrix",
                        SHMDS_MAX_COLUMNS);
    SMD_TRY(smd_dtype_parse(dtype, &field.dtype));
    field.size = field.dtype.size;
    SMD_TRY(
        add_span(array, (smd_field_span_t){array->field_count, array->item_size, 0, field.size}));

    smd_field_t *fields = smd_list_grow(array->fields, array->field_count, sizeof *fields);
    if (fields == NULL)
        return smd_fail_memory("a header");
    array->fields = fields;
    field.name = name != NULL ? strdup(name) : NULL;
    if (name != NULL && field.name == NULL)
        return smd_fail_memory("a header");
    fields[array->field_count++] = field;
    return smd_array_add_padding(array, field.size);
}

static shmds_status_t repeat_spans(smd_array_t *array, smd_item_end_t start, uint64_t count)
{
    size_t spans = array->span_count - start.span;
    uint64_t stride = array->item_size - start.offset;

    if (count == 0 || spans == 0) {
        array->span_count = start.span;
        return SHMDS_OK;
    }
    if (array->spans[start.span].size == stride) {
        array->spans[start.span].size *= count;
        return SHMDS_OK;
    }
    for (uint64_t i = 1; i < count; i++) {
        for (size_t j = 0; j < spans; j++) {
            smd_field_span_t span = array->spans[start.span + j];

            span.from += i * stride;
            span.to += i * array->fields[span.field].size;
            SMD_TRY(add_span(array, span));
        }
    }
    return SHMDS_OK;
}

static shmds_status_t repeat_field(smd_field_t *field, uint64_t count)
{
    if (field->ndim == SHMDS_MAX_DIMS)
        return fail_too_deep();
    uint64_t *shape = realloc(field->shape, (field->ndim + 1) * sizeof *shape);
    if (shape == NULL)
        return smd_fail_memory("a header");
    memmove(shape + 1, shape, field->ndim++ * sizeof *shape);
    shape[0] = count;
    field->shape = shape;
    field->size *= count;
    return SHMDS_OK;
}

shmds_status_t smd_array_repeat(smd_array_t *array, smd_item_end_t start, uint64_t count)
{
    uint64_t size;

    if (!smd_multiply(array->item_size - start.offset, count, &size) ||
        !smd_add(size, start.offset, &size))
        return fail_too_large();
    SMD_TRY(repeat_spans(array, start, count));
    for (size_t i = start.field; i < array->field_count; i++)
        SMD_TRY(repeat_field(&array->fields[i], count));
    array->item_size = size;
    return SHMDS_OK;
}

/* As in numpy, the product of the other extents must not overflow even if one extent is zero. */
static bool shape_fits(const smd_array_t *array)
{
    uint64_t size = smd_max(array->item_size, 1);

    for (size_t i = 0; i < array->ndim; i++)
        if (!smd_multiply(size, smd_max(array->shape[i], 1), &size))
            return false;
    return smd_add(size, array->start, &size) && size <= INT64_MAX;
}

shmds_status_t smd_array_finish(smd_array_t *array)
{
    if (array->ndim == 0)
        array->shape[array->ndim++] = 1;
    if (array->field_count == 0)
        return smd_fail(SHMDS_E_FORMAT, "its records have no fields, so there is nothing to load");
    for (size_t i = 0; i < array->field_count; i++)
        if (array->ndim - 1 + array->fields[i].ndim > SHMDS_MAX_DIMS)
            return fail_too_deep();
    if (!shape_fits(array))
        return fail_too_large();

    array->row_items = 1;
    for (size_t i = 1; i < array->ndim; i++)
        array->row_items *= array->shape[i];
    array->end = array->start + array->shape[0] * array->row_items * array->item_size;
    return SHMDS_OK;
}

void smd_array_free(smd_array_t *array)
{
    for (size_t i = 0; i < array->field_count; i++) {
        free(array->fields[i].name);
        free(array->fields[i].shape);
    }
    free(array->fields);
    free(array->spans);
}
