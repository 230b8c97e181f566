/* Deciding where a new dataset's parts go. */
#include "base/checked.h"
#include "base/error.h"
#include "format/directory.h"

#include <stdlib.h>

#define LARGE_PART ((uint64_t)1 << 20)

/* Described layouts are small enough that nothing here overflows. */
static uint64_t round_up(uint64_t value, uint64_t alignment)
{
    return (value + alignment - 1) / alignment * alignment;
}

static uint64_t place_parts(smd_layout_t *layout)
{
    uint64_t end = 0;

    for (size_t i = 0; i < layout->column_count; i++) {
        for (int part = 0; part < SMD_PART_COUNT; part++) {
            smd_extent_t *extent = &layout->columns[i].parts[part];
            extent->offset = round_up(end, extent->size >= LARGE_PART ? SMD_PAGE : SMD_PART_ALIGN);
            end = extent->offset + extent->size;
        }
    }
    return end;
}

static shmds_status_t fill(smd_layout_t *layout, const smd_plan_t *plan)
{
    layout->rows = plan->rows;
    layout->resident = plan->resident;
    layout->kind = plan->kind;
    layout->copies = plan->copies;
    SMD_TRY(smd_layout_set_columns(layout, plan->column_count, plan->key ? plan->key : ""));
    for (size_t i = 0; i < plan->column_count; i++) {
        const shmds_column_spec_t *spec = &plan->columns[i];
        uint64_t entries = plan->resident_entries ? plan->resident_entries[i] : spec->entries;
        SMD_TRY(smd_layout_describe(layout, i, spec, entries));
    }
    SMD_TRY(smd_layout_index(layout));

    /* At least a page, so that even an empty column has an address inside the mapping. */
    uint64_t size = smd_max(place_parts(layout), 1);
    bool mirrored = layout->copies.copy_count > 1;
    layout->copy_size = round_up(size, mirrored ? SMD_HUGE_PAGE : SMD_PAGE);
    layout->data_offset = round_up(sizeof(smd_header_t) + smd_directory_encode(layout, NULL),
                                   layout->copy_size >= SMD_HUGE_PAGE ? SMD_HUGE_PAGE : SMD_PAGE);
    layout->data_end = layout->data_offset + layout->copies.copy_count * layout->copy_size;
    layout->peers.offset = layout->data_end;
    return SHMDS_OK;
}

shmds_status_t smd_layout_plan(const smd_plan_t *plan, smd_layout_t **out)
{
    smd_layout_t *layout = calloc(1, sizeof *layout);

    if (layout == NULL)
        return smd_fail_memory("a dataset's layout");
    shmds_status_t status = fill(layout, plan);
    if (status != SHMDS_OK) {
        smd_layout_free(layout);
        return status;
    }
    *out = layout;
    return SHMDS_OK;
}
