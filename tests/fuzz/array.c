/* The headers of npy and IDX files. Both parsers get every input. */
#include "base/checked.h"
#include "fuzz/target.h"
#include "source/idx.h"
#include "source/npy.h"

#include <stdio.h>
#include <string.h>

static void keep_npy(keep_fn keep, uint8_t version, const char *type, const char *order,
                     const char *shape)
{
    uint8_t file[512] = {0x93, 'N', 'U', 'M', 'P', 'Y', version};
    size_t prefix = version == 1 ? 10 : 12;

    file[8] = (uint8_t)snprintf((char *)file + prefix, 256,
                                "{'descr': %s, 'fortran_order': %s, 'shape': %s, }   \n", type,
                                order, shape);
    keep(file, prefix + file[8]);
}

static void seed(keep_fn keep)
{
    keep_npy(keep, 1, "'<f4'", "False", "(60000, 784)");
    keep_npy(keep, 1, "u'>M8[15m]'", "True", "(3L, 0L, 2L)");
    keep_npy(keep, 2, "'|S10'", "False", "()");
    keep_npy(keep, 2, "[('a', '<i8'), ('', '|V4'), (('title', 'b\\xe9'), '>U3', (2, 3))]", "False",
             "(5,)");
    keep_npy(keep, 3, "[('\xc3\xa9', [('x', '|b1'), ('y\\u20ac', ('<c16', (2,)))], (4,))]", "True",
             "(7, 2)");
    keep((uint8_t[]){0, 0, 8, 3, 0, 0, 0xea, 0x60, 0, 0, 0, 28, 0, 0, 0, 28}, 16);
    keep((uint8_t[]){0, 0, 14, 1, 0, 0, 0, 5}, 8);
}

/* The copy trusts that spans do not overlap, and stay inside their item and their field. */
static void check_spans(const smd_array_t *array)
{
    uint64_t end = 0, copied = 0, wanted = 0;

    for (size_t i = 0; i < array->span_count; i++) {
        const smd_field_span_t *span = &array->spans[i];

        MUST(span->field < array->field_count && span->from >= end);
        MUST(smd_within(span->from, span->size, array->item_size));
        MUST(smd_within(span->to, span->size, array->fields[span->field].size));
        end = span->from + span->size;
        copied += span->size;
    }
    for (size_t i = 0; i < array->field_count; i++)
        wanted += array->fields[i].size;
    MUST(copied == wanted);
}

static void check_sizes(const smd_array_t *array, size_t header_size)
{
    uint64_t size = array->item_size;

    MUST(array->ndim >= 1 && array->field_count >= 1 && array->start <= header_size);
    for (size_t axis = 0; axis < array->ndim; axis++)
        MUST(smd_multiply(size, array->shape[axis], &size));
    MUST(array->end <= INT64_MAX && array->end - array->start == size);
    for (size_t i = 0; i < array->field_count; i++) {
        const smd_field_t *field = &array->fields[i];

        MUST(array->ndim - 1 + field->ndim <= SHMDS_MAX_DIMS);
        MUST(field->name == NULL || strlen(field->name) <= SHMDS_MAX_COLUMN_NAME);
        size = field->dtype.size;
        for (size_t axis = 0; axis < field->ndim; axis++)
            size *= field->shape[axis];
        MUST(size == field->size);
    }
}

static bool run_parser(shmds_status_t (*parse)(const uint8_t *, size_t, smd_array_t *),
                       const uint8_t *bytes, size_t size)
{
    smd_array_t array = {0};
    shmds_status_t status = parse(bytes, size, &array);

    if (accepted(status)) {
        check_sizes(&array, size);
        check_spans(&array);
    }
    smd_array_free(&array);
    MUST(status == SHMDS_OK || status == SHMDS_E_FORMAT);
    return status == SHMDS_OK;
}

static bool run(const uint8_t *bytes, size_t size)
{
    return run_parser(smd_npy_parse, bytes, size) || run_parser(smd_idx_parse, bytes, size);
}

const target_t array_target = {"array", seed, run};
