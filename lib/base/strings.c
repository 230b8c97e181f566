#include "base/strings.h"

#include "base/error.h"
#include "base/text.h"

#include <string.h>

#define HIGH_BITS 0x8080808080808080u

/* The position of the first byte from `at` that is not ASCII, or `end`. */
static uint64_t skip_ascii(const uint8_t *bytes, uint64_t at, uint64_t end)
{
    for (uint64_t word; end - at >= sizeof word; at += sizeof word) {
        memcpy(&word, bytes + at, sizeof word);
        if ((word & HIGH_BITS) != 0)
            break;
    }
    while (at < end && bytes[at] < 0x80)
        at++;
    return at;
}

/* 0 if no valid character ends within `left` bytes. */
static size_t character_length(const uint8_t *bytes, uint64_t left)
{
    char tail[4] = {0};
    uint32_t code;

    if (left >= sizeof tail)
        return smd_text_decode((const char *)bytes, &code);
    memcpy(tail, bytes, left);
    return smd_text_decode(tail, &code);
}

uint64_t smd_strings_first_invalid(const uint8_t *bytes, const uint64_t *offsets, uint64_t count)
{
    uint64_t at = offsets[0], end = offsets[count], string = 0;

    while ((at = skip_ascii(bytes, at, end)) < end) {
        while (offsets[string + 1] <= at)
            string++;
        for (uint64_t stop = offsets[string + 1]; at < stop && bytes[at] >= 0x80;) {
            size_t length = character_length(bytes + at, stop - at);

            if (length == 0)
                return string;
            at += length;
        }
    }
    return count;
}

void smd_warn_if_wide(const char *column, uint64_t fixed, uint64_t compact, const char *advice)
{
    const uint64_t least_size = 16 << 20, least_factor = 4;

    if (fixed > least_size && fixed / least_factor >= compact)
        smd_warn("the strings of column \"%s\" take %s at a fixed width, but %s end to end; %s",
                 column, SMD_SIZE(fixed), SMD_SIZE(compact), advice);
}
