#include "read/row_list.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/wait.h"
#include "rows/rows.h"

#include <inttypes.h>
#include <string.h>

enum {
    CHECKED_AT_ONCE = 1024,
    CHECKED_PER_REPORT = 1 << 22
};

static shmds_status_t check_rows(const smd_read_t *read, const uint64_t *rows, size_t count,
                                 uint64_t position)
{
    uint64_t limit = read->column.rows;
    size_t i = smd_first_not_below(rows, count, limit);

    if (i < count)
        return smd_fail(SHMDS_E_RANGE,
                        "row %" PRIu64 ", at position %" PRIu64 ", is out of range: \"%s\" has "
                        "%" PRIu64 " rows, counted from 0",
                        rows[i], position + i, shmds_name(read->dataset), limit);
    return SHMDS_OK;
}

shmds_status_t smd_row_list_copy(const smd_row_list_t *list, const smd_read_t *read, uint64_t first,
                                 size_t count, uint64_t *out)
{
    if (list->selection != NULL)
        SMD_TRY(shmds_rows_at(list->selection, first, count, out));
    else
        memcpy(out, list->array + first, count * sizeof *out);
    return check_rows(read, out, count, first);
}

static bool is_plainly_within(const smd_row_list_t *list, uint64_t limit)
{
    if (list->selection == NULL)
        return smd_first_not_below(list->array, list->count, limit) == list->count;
    shmds_range_t bounds = smd_rows_bounds(list->selection);
    return smd_within(bounds.first, bounds.count, limit);
}

shmds_status_t smd_row_list_check(const smd_row_list_t *list, const smd_read_t *read)
{
    uint64_t rows[CHECKED_AT_ONCE];

    if (is_plainly_within(list, read->column.rows))
        return SHMDS_OK;
    for (uint64_t at = 0; at < list->count; at += CHECKED_AT_ONCE) {
        if (at > 0 && at % CHECKED_PER_REPORT == 0)
            SMD_TRY(smd_report(&read->options.progress, "checking", at, list->count));
        SMD_TRY(
            smd_row_list_copy(list, read, at, smd_min(list->count - at, CHECKED_AT_ONCE), rows));
    }
    return SHMDS_OK;
}
