#include "kernel/operand.h"

#include "base/checked.h"
#include "kernel/kernel.h"

#include <string.h>

enum {
    SHORTEST_REPEAT = 256, /* below this, strips of one value would be too short to pay */
    SHORTEST_PATTERN = 768 /* elements; a pattern's end also ends a strip */
};

size_t smd_operand_plan(smd_operand_t *operand, size_t count, uint64_t repeat, size_t size)
{
    uint64_t values, bytes;

    *operand = (smd_operand_t){.size = size,
                               .count = count,
                               .repeat = count == 1 ? UINT64_MAX : repeat,
                               .given = count,
                               .copies = SMD_STRIP_LANES};
    if (!smd_multiply(count, SHORTEST_REPEAT, &values) || values > PTRDIFF_MAX)
        return SIZE_MAX;
    values = count * SMD_STRIP_LANES;
    if (operand->repeat < SHORTEST_REPEAT) {
        size_t period = count * repeat, turns = (SHORTEST_PATTERN + period - 1) / period;

        /* Several turns make whole vectors, if that takes little room. */
        while (period < SHORTEST_REPEAT && turns * period % SMD_STRIP_LANES != 0)
            turns++;
        operand->count = turns * period;
        operand->copies = repeat;
        operand->repeat = 1;
        values = operand->count + SMD_STRIP_LANES;
    }
    return smd_multiply(values, size, &bytes) && bytes <= PTRDIFF_MAX ? bytes : SIZE_MAX;
}

void smd_operand_spread(const smd_operand_t *operand)
{
    size_t size = operand->size, done = operand->given * operand->copies * size;
    size_t all = operand->repeat == 1 ? (operand->count + SMD_STRIP_LANES) * size : done;

    for (size_t i = 0; operand->copies > 1 && i < operand->given; i++) {
        uint8_t *first = smd_operand_place(operand, i);

        smd_fill(first + size, operand->copies - 1, first, size);
    }
    for (; done < all; done *= 2)
        memcpy(operand->table + done, operand->table, smd_min(done, all - done));
}

smd_operand_cursor_t smd_operand_seek(const smd_operand_t *operand, uint64_t element)
{
    if (operand->repeat == UINT64_MAX)
        return (smd_operand_cursor_t){0, UINT64_MAX};
    size_t index = element / operand->repeat % operand->count;
    if (operand->repeat == 1)
        return (smd_operand_cursor_t){index, operand->count - index};
    return (smd_operand_cursor_t){index, operand->repeat - element % operand->repeat};
}
