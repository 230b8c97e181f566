#include "source/array_columns.h"

#include "base/error.h"
#include "base/text.h"
#include "source/copy.h"
#include "source/normalise.h"

#include <inttypes.h>
#include <stdlib.h>

/* A spec, with room for what it points to. */
typedef struct {
    shmds_column_spec_t spec;
    char name[SHMDS_MAX_COLUMN_NAME + 1];
    uint64_t shape[SHMDS_MAX_DIMS];
} column_t;

static shmds_status_t column_of_field(const smd_array_t *array, const smd_field_t *field,
                                      const char *name, column_t *out)
{
    size_t ndim = 0;

    for (size_t i = 1; i < array->ndim; i++)
        out->shape[ndim++] = array->shape[i];
    for (size_t i = 0; i < field->ndim; i++)
        out->shape[ndim++] = field->shape[i];
    out->spec = (shmds_column_spec_t){
        .name = out->name, .dtype = field->dtype.name, .ndim = ndim, .shape = out->shape};
    return smd_column_name(name, field->name, out->name);
}

static shmds_status_t check_size(const smd_array_t *array, smd_stream_t *stream)
{
    if (stream->ops->find_size != NULL)
        SMD_TRY(stream->ops->find_size(stream, array->end));
    if (stream->size < array->end)
        return smd_fail(SHMDS_E_FORMAT,
                        "it is truncated: its header describes %" PRIu64 " bytes (%s), but it has "
                        "%" PRIu64 "; copy it again",
                        array->end, SMD_SIZE(array->end), stream->size);
    if (stream->size > array->end && array->ends_file)
        return smd_fail(SHMDS_E_FORMAT,
                        "it starts like an IDX file of %" PRIu64 " bytes, but has %" PRIu64
                        "; if it is a raw file, give its dtype and shape",
                        array->end, stream->size);
    return SHMDS_OK;
}

shmds_status_t smd_array_describe(const smd_array_t *array, smd_stream_t *stream, const char *name,
                                  smd_schema_t *schema)
{
    column_t column;

    SMD_TRY(check_size(array, stream));
    for (size_t i = 0; i < array->field_count; i++) {
        SMD_TRY(column_of_field(array, &array->fields[i], name, &column));
        SMD_TRY(smd_schema_add(schema, &column.spec, array->shape[0]));
    }
    schema->row_size += array->row_items * array->item_size;
    return SHMDS_OK;
}

static shmds_status_t find_targets(const smd_array_t *array, const char *name, smd_fill_t *fill,
                                   uint8_t **targets)
{
    shmds_buffers_t buffers;
    column_t column;

    for (size_t i = 0; i < array->field_count; i++) {
        SMD_TRY(column_of_field(array, &array->fields[i], name, &column));
        SMD_TRY(smd_fill_buffers(fill, &column.spec, array->shape[0], &buffers));
        targets[i] = buffers.data;
    }
    return SHMDS_OK;
}

shmds_status_t smd_array_fill(const smd_array_t *array, smd_stream_t *stream, const char *name,
                              smd_fill_t *fill)
{
    uint64_t items = fill->rows.count * array->row_items;
    uint8_t **targets = calloc(array->field_count, sizeof *targets);

    if (targets == NULL)
        return smd_fail_memory("the list of columns");
    stream->progress = &fill->progress;
    shmds_status_t status = find_targets(array, name, fill, targets);
    if (status == SHMDS_OK)
        status = smd_array_copy(array, stream, fill->rows, targets);
    for (size_t i = 0; i < array->field_count && status == SHMDS_OK; i++)
        status = smd_field_normalise(&array->fields[i], targets[i], items * array->fields[i].size,
                                     &fill->progress);
    free(targets);
    return status;
}
