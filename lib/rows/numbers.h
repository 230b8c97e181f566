/* An array of unsigned numbers, each stored in 1, 2, 4 or 8 bytes. */
#ifndef SMD_ROWS_NUMBERS_H
#define SMD_ROWS_NUMBERS_H

#include <shmds.h>
#include <string.h>

typedef struct {
    uint8_t *bytes; /* need not be aligned; free() them */
    uint64_t count;
    size_t width;
} smd_numbers_t;

/* Zeros, wide enough for `largest`. */
shmds_status_t smd_numbers_init(smd_numbers_t *numbers, uint64_t count, uint64_t largest);

/* Widens the numbers if `largest` would not fit. On failure they stay as they were. */
shmds_status_t smd_numbers_fit(smd_numbers_t *numbers, uint64_t largest);

static inline uint64_t smd_numbers_get(const smd_numbers_t *numbers, uint64_t index)
{
    uint16_t two;
    uint32_t four;
    uint64_t eight;

    switch (numbers->width) {
    case 1:
        return numbers->bytes[index];
    case 2:
        memcpy(&two, numbers->bytes + 2 * index, 2);
        return two;
    case 4:
        memcpy(&four, numbers->bytes + 4 * index, 4);
        return four;
    default:
        memcpy(&eight, numbers->bytes + 8 * index, 8);
        return eight;
    }
}

static inline void smd_numbers_set(const smd_numbers_t *numbers, uint64_t index, uint64_t value)
{
    switch (numbers->width) {
    case 1:
        numbers->bytes[index] = (uint8_t)value;
        break;
    case 2:
        memcpy(numbers->bytes + 2 * index, &(uint16_t){(uint16_t)value}, 2);
        break;
    case 4:
        memcpy(numbers->bytes + 4 * index, &(uint32_t){(uint32_t)value}, 4);
        break;
    default:
        memcpy(numbers->bytes + 8 * index, &value, 8);
    }
}

/* The index of the last of `count` rising numbers that is at most `value`; 0 if none is. */
static inline uint64_t smd_last_at_most(const uint64_t *rising, uint64_t count, uint64_t value)
{
    uint64_t found = 0;

    while (count > 1) {
        uint64_t half = count / 2;

        found += rising[found + half] <= value ? half : 0;
        count -= half;
    }
    return found;
}

#endif
