#include "draft/columns.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/options.h"
#include "base/wait.h"

#include <inttypes.h>
#include <string.h>

#define STEP ((uint64_t)32 << 20) /* bytes between reports */

shmds_status_t smd_columns_import(const shmds_column_spec_t *given, size_t count, uint64_t rows,
                                  shmds_column_spec_t **out)
{
    void *imported;

    if (count > SHMDS_MAX_COLUMNS)
        return smd_fail(SHMDS_E_INVALID, "a dataset has at most %d columns, not %zu",
                        SHMDS_MAX_COLUMNS, count);
    if (count > 0 && given == NULL)
        return smd_fail(SHMDS_E_INVALID, "`columns` is NULL, but `count` is %zu", count);
    SMD_TRY(smd_import_array(&imported, sizeof *given, given, count));
    shmds_column_spec_t *specs = imported;
    for (size_t i = 0; i < count; i++) {
        specs[i].masked |= specs[i].mask != NULL;
        specs[i].ragged |= specs[i].offsets != NULL;
        if (specs[i].offsets != NULL)
            specs[i].entries = specs[i].offsets[rows];
    }
    *out = specs;
    return SHMDS_OK;
}

static bool has_elements(const shmds_column_spec_t *spec, uint64_t rows)
{
    for (size_t axis = 0; spec->shape != NULL && axis < spec->ndim; axis++)
        if (spec->shape[axis] == 0)
            return false;
    return (spec->ragged ? spec->entries : rows) > 0;
}

shmds_status_t smd_columns_require_data(const shmds_column_spec_t *specs, size_t count,
                                        uint64_t rows)
{
    for (size_t i = 0; i < count; i++)
        if (specs[i].data == NULL && specs[i].ndim <= SHMDS_MAX_DIMS &&
            has_elements(&specs[i], rows))
            return smd_fail(SHMDS_E_INVALID,
                            "column %zu has no data; set it, or use shmds_build to fill the "
                            "column in place",
                            i);
    return SHMDS_OK;
}

shmds_status_t smd_copy(void *to, const void *from, uint64_t size, const char *stage,
                        const shmds_progress_t *progress)
{
    for (uint64_t done = 0; done < size; done += STEP) {
        SMD_TRY(smd_report(progress, stage, done, size));
        memcpy((uint8_t *)to + done, (const uint8_t *)from + done, smd_min(STEP, size - done));
    }
    return SHMDS_OK;
}

shmds_status_t smd_column_copy(const smd_column_entry_t *column, shmds_buffers_t to,
                               const shmds_column_spec_t *from, const shmds_progress_t *progress)
{
    void *targets[SMD_PART_COUNT] = {to.data, to.mask, to.offsets};
    const void *sources[SMD_PART_COUNT] = {from->data, from->mask, from->offsets};

    for (int part = 0; part < SMD_PART_COUNT; part++)
        if (sources[part] != NULL)
            SMD_TRY(smd_copy(targets[part], sources[part], column->parts[part].size, "copying",
                             progress));
    return SHMDS_OK;
}

static void zero_missing(uint8_t *values, size_t element_size, uint8_t *mask, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++) {
        uint64_t word = 1;

        /* Most elements are present: pass them eight at a time. */
        if (i % sizeof word == 0 && count - i >= sizeof word)
            memcpy(&word, mask + i, sizeof word);
        if (word == 0) {
            i += sizeof word - 1;
        } else if (mask[i] != 0) {
            mask[i] = 1;
            memset(values + i * element_size, 0, element_size);
        }
    }
}

shmds_status_t smd_offsets_check(const char *column, const uint64_t *offsets, uint64_t rows,
                                 uint64_t entries)
{
    if (offsets[0] != 0 || offsets[rows] != entries)
        return smd_fail(SHMDS_E_INVALID,
                        "the offsets of column \"%s\" run from %" PRIu64 " to %" PRIu64
                        "; they must run from 0 to its %" PRIu64 " entries",
                        column, offsets[0], offsets[rows], entries);
    for (uint64_t row = 0; row < rows; row++)
        if (offsets[row] > offsets[row + 1])
            return smd_fail(SHMDS_E_INVALID,
                            "the offsets of column \"%s\" fall from %" PRIu64 " to %" PRIu64
                            " at row %" PRIu64 "; they must never fall",
                            column, offsets[row], offsets[row + 1], row);
    return SHMDS_OK;
}

shmds_status_t smd_column_finish(const smd_column_entry_t *column, uint64_t rows,
                                 shmds_buffers_t buffers, const shmds_progress_t *progress)
{
    uint64_t count = column->parts[SMD_MASK].size;
    size_t size = column->info.element_size;

    for (uint64_t done = 0; done < count; done += STEP) {
        SMD_TRY(smd_report(progress, "masking", done, count));
        zero_missing((uint8_t *)buffers.data + done * size, size, buffers.mask + done,
                     smd_min(STEP, count - done));
    }
    return column->info.ragged
               ? smd_offsets_check(column->name, buffers.offsets, rows, column->resident_entries)
               : SHMDS_OK;
}
