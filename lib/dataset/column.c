#include "dataset/column.h"

smd_column_t smd_column_locate(const smd_directory_t *directory, const smd_backing_t *backing,
                               uint32_t mirror, size_t index)
{
    const smd_column_entry_t *entry = &directory->columns[index];
    smd_column_t column = {.info = &entry->info,
                           .index = index,
                           .rows = directory->rows,
                           .resident = directory->resident,
                           .resident_entries = entry->resident_entries};

    for (smd_part_t part = 0; part < SMD_PART_COUNT; part++) {
        uint64_t offset = smd_directory_offset(directory, mirror, entry, part);

        column.parts[part] =
            (smd_location_t){backing->data + offset, entry->parts[part].size, backing, offset};
    }
    return column;
}
