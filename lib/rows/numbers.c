#include "rows/numbers.h"

#include "base/checked.h"
#include "base/error.h"

#include <inttypes.h>
#include <stdlib.h>

static size_t width_for(uint64_t largest)
{
    return largest <= UINT8_MAX ? 1 : largest <= UINT16_MAX ? 2 : largest <= UINT32_MAX ? 4 : 8;
}

shmds_status_t smd_numbers_init(smd_numbers_t *numbers, uint64_t count, uint64_t largest)
{
    size_t width = width_for(largest);
    uint8_t *bytes = calloc(smd_max(count, 1), width);

    if (bytes == NULL)
        return smd_fail(SHMDS_E_NO_MEMORY,
                        "out of memory for a selection's table of %" PRIu64 " numbers of %zu "
                        "bytes; free some, or select from fewer rows",
                        count, width);
    *numbers = (smd_numbers_t){.bytes = bytes, .count = count, .width = width};
    return SHMDS_OK;
}

shmds_status_t smd_numbers_fit(smd_numbers_t *numbers, uint64_t largest)
{
    smd_numbers_t wider;

    if (width_for(largest) <= numbers->width)
        return SHMDS_OK;
    SMD_TRY(smd_numbers_init(&wider, numbers->count, largest));
    for (uint64_t i = 0; i < numbers->count; i++)
        smd_numbers_set(&wider, i, smd_numbers_get(numbers, i));
    free(numbers->bytes);
    *numbers = wider;
    return SHMDS_OK;
}
