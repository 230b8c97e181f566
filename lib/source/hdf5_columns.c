#include "source/hdf5_columns.h"

#include "base/checked.h"
#include "base/error.h"
#include "source/hdf5_boxes.h"
#include "source/normalise.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const smd_hdf5_field_t *field;
    smd_field_t stored;    /* only its type and byte order */
    uint64_t elements;     /* in one item */
    uint64_t compact_size; /* of strings of varying length, with an offset for each */
    shmds_column_spec_t spec;
    char name[SHMDS_MAX_COLUMN_NAME + 1];
    uint64_t shape[SHMDS_MAX_DIMS];
    shmds_buffers_t target;
} column_t;

typedef struct {
    const smd_hdf5_dataset_t *dataset;
    column_t *columns;
    uint64_t row_size;
    uint64_t fills[SMD_HDF5_MAX_FILLS]; /* in the host's byte order, at the start of each word */
} table_t;

static shmds_status_t make_column(const smd_hdf5_dataset_t *dataset, const smd_hdf5_field_t *field,
                                  const char *name, column_t *column)
{
    size_t ndim = 0;

    column->field = field;
    column->elements = 1;
    column->stored.swapped = field->big_endian != SMD_HOST_IS_BIG_ENDIAN;
    SMD_TRY(smd_dtype_parse(field->dtype, &column->stored.dtype));
    for (size_t i = 1; i < dataset->ndim; i++)
        column->shape[ndim++] = dataset->shape[i];
    for (size_t i = 0; i < field->ndim; i++)
        column->elements *= column->shape[ndim++] = field->shape[i];
    column->spec = (shmds_column_spec_t){
        .name = column->name,
        .dtype = column->stored.dtype.name,
        .ndim = ndim,
        .shape = column->shape,
        .masked = dataset->fill_count > 0,
        .missing_as_nan = dataset->fill_count > 0 && smd_type_is_float(column->stored.dtype.type)};
    return smd_column_name(name, *field->name != '\0' ? field->name : NULL, column->name);
}

static const char *string_at(const uint8_t *element)
{
    const char *text;

    memcpy(&text, element, sizeof text);
    return text != NULL ? text : "";
}

static shmds_status_t measure_strings(void *context, const uint8_t *items, uint64_t count,
                                      uint64_t position)
{
    const table_t *table = context;

    (void)position;
    for (size_t i = 0; i < table->dataset->field_count; i++) {
        column_t *column = &table->columns[i];
        size_t *width = &column->stored.dtype.size;

        for (uint64_t item = 0; item < count && column->field->form == SMD_HDF5_POINTER; item++) {
            const uint8_t *from = items + item * table->dataset->item_size + column->field->offset;

            for (uint64_t k = 0; k < column->elements; k++) {
                size_t length = strlen(string_at(from + k * sizeof(char *)));

                *width = smd_max(*width, length);
                column->compact_size += length + sizeof(uint64_t);
            }
        }
    }
    return SHMDS_OK;
}

/* Strings of varying length get the width of the longest in `rows`. Free `columns` in any case. */
static shmds_status_t make_table(const smd_hdf5_dataset_t *dataset, const char *name,
                                 shmds_range_t rows, smd_read_progress_t *progress, table_t *table)
{
    uint64_t size = dataset->item_size;

    *table =
        (table_t){.dataset = dataset, .columns = calloc(dataset->field_count, sizeof(column_t))};
    if (table->columns == NULL)
        return smd_fail_memory("the list of columns");
    for (size_t i = dataset->ndim; i-- > 0;) {
        table->row_size = size;
        if (!smd_multiply(size, dataset->shape[i], &size) || size > INT64_MAX)
            return smd_fail(SHMDS_E_FORMAT, "it claims more than 8 EiB; copy the file again");
    }
    if (!smd_within(rows.first, rows.count, dataset->shape[0]))
        return smd_fail(SHMDS_E_CONFLICT, "it changed while it was being loaded; load it again");
    for (size_t i = 0; i < dataset->field_count; i++)
        SMD_TRY(make_column(dataset, &dataset->fields[i], name, &table->columns[i]));
    if (!dataset->has_pointers)
        return SHMDS_OK;

    SMD_TRY(smd_hdf5_read_rows(dataset, rows, measure_strings, table, progress));
    for (size_t i = 0; i < dataset->field_count; i++) {
        smd_dtype_t *dtype = &table->columns[i].stored.dtype;

        if (dataset->fields[i].form == SMD_HDF5_POINTER)
            snprintf(dtype->name, sizeof dtype->name, "S%zu", dtype->size);
    }
    return SHMDS_OK;
}

shmds_status_t smd_hdf5_describe(const smd_hdf5_dataset_t *dataset, const char *name,
                                 smd_schema_t *schema)
{
    table_t table;
    shmds_status_t status =
        make_table(dataset, name, (shmds_range_t){0, dataset->shape[0]}, schema->progress, &table);

    for (size_t i = 0; i < dataset->field_count && status == SHMDS_OK; i++) {
        status = smd_schema_add(schema, &table.columns[i].spec, dataset->shape[0]);
        if (status != SHMDS_OK)
            break;
        smd_schema_set_compact_size(schema, table.columns[i].compact_size);
        status = smd_schema_add_attrs(schema, table.columns[i].name, dataset->fields[i].attrs);
    }
    /* Strings of varying length are read twice: to measure them, and to copy them. */
    schema->row_size += table.row_size * (dataset->has_pointers ? 2 : 1);
    free(table.columns);
    return status;
}

static void copy_string(uint8_t *to, size_t width, const uint8_t *from, smd_hdf5_form_t form)
{
    const char *text = form == SMD_HDF5_POINTER ? string_at(from) : (const char *)from;
    size_t length = form == SMD_HDF5_SPACE_PADDED ? width : strnlen(text, width);

    while (form == SMD_HDF5_SPACE_PADDED && length > 0 && text[length - 1] == ' ')
        length--;
    memcpy(to, text, length);
    memset(to + length, 0, width - length);
}

static void copy_field(const column_t *column, uint8_t *to, const uint8_t *items, uint64_t count,
                       size_t item_size)
{
    const smd_hdf5_field_t *field = column->field;
    size_t width = column->stored.dtype.size, size = column->elements * width;

    if (field->form == SMD_HDF5_AS_STORED && size == item_size) {
        memcpy(to, items, count * size);
        return;
    }
    for (const uint8_t *from = items + field->offset; count-- > 0; from += item_size, to += size) {
        if (field->form == SMD_HDF5_AS_STORED)
            memcpy(to, from, size);
        for (uint64_t k = 0; field->form != SMD_HDF5_AS_STORED && k < column->elements; k++)
            copy_string(to + k * width, width, from + k * field->element_size, field->form);
    }
}

/* Without its sign, the bits of a NaN exceed those of infinity. No integer's exceed this. */
static uint64_t bits_of_infinity(shmds_type_t type)
{
    switch (type) {
    case SHMDS_FLOAT16:
        return 0x7c00;
    case SHMDS_BFLOAT16:
        return 0x7f80;
    case SHMDS_FLOAT32:
        return 0x7f800000;
    case SHMDS_FLOAT64:
        return 0x7ff0000000000000;
    default:
        return UINT64_MAX;
    }
}

#define MARK(bits)                                                                                 \
    for (uint64_t i = 0; i < count; i++) {                                                         \
        uint##bits##_t value, wanted;                                                              \
        memcpy(&value, values + i * sizeof value, sizeof value);                                   \
        memcpy(&wanted, &fill, sizeof wanted);                                                     \
        mask[i] |= (value == wanted) | ((uint64_t)(value & INT##bits##_MAX) > infinity);           \
    }

/* Marks the values that equal `fill`, and NaN. */
static void mark_missing(const smd_dtype_t *dtype, const uint8_t *values, uint64_t count,
                         uint64_t fill, uint8_t *mask)
{
    uint64_t infinity = bits_of_infinity(dtype->type);

    if (dtype->size == 1)
        MARK(8)
    else if (dtype->size == 2)
        MARK(16)
    else if (dtype->size == 4)
        MARK(32)
    else
        MARK(64)
}

static shmds_status_t store_items(void *context, const uint8_t *items, uint64_t count,
                                  uint64_t position)
{
    const table_t *table = context;
    const smd_hdf5_dataset_t *dataset = table->dataset;

    for (size_t i = 0; i < dataset->field_count; i++) {
        const column_t *column = &table->columns[i];
        uint64_t size = column->elements * column->stored.dtype.size;
        uint8_t *to = (uint8_t *)column->target.data + position * size;

        copy_field(column, to, items, count, dataset->item_size);
        SMD_TRY(smd_field_normalise(&column->stored, to, count * size, NULL));
        for (size_t k = 0; k < dataset->fill_count; k++)
            mark_missing(&column->stored.dtype, to, count, table->fills[k],
                         column->target.mask + position);
    }
    return SHMDS_OK;
}

shmds_status_t smd_hdf5_fill(const smd_hdf5_dataset_t *dataset, const char *name, smd_fill_t *fill)
{
    table_t table;
    shmds_status_t status = make_table(dataset, name, fill->rows, &fill->progress, &table);

    for (size_t i = 0; i < dataset->field_count && status == SHMDS_OK; i++)
        status = smd_fill_buffers(fill, &table.columns[i].spec, dataset->shape[0],
                                  &table.columns[i].target);
    for (size_t i = 0; i < dataset->fill_count && status == SHMDS_OK; i++) {
        memcpy(&table.fills[i], dataset->fills[i], dataset->item_size);
        status = smd_field_normalise(&table.columns[0].stored, (uint8_t *)&table.fills[i],
                                     dataset->item_size, NULL);
    }
    if (status == SHMDS_OK)
        status = smd_hdf5_read_rows(dataset, fill->rows, store_items, &table, &fill->progress);
    free(table.columns);
    return status;
}
