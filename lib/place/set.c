#include "place/set.h"

#include "base/checked.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void smd_set_add(smd_set_t *set, uint32_t member)
{
    if (member < SMD_SET_SIZE)
        set->words[member / SMD_SET_WORD_BITS] |= 1UL << member % SMD_SET_WORD_BITS;
}

bool smd_set_has(const smd_set_t *set, uint32_t member)
{
    return member < SMD_SET_SIZE &&
           (set->words[member / SMD_SET_WORD_BITS] >> member % SMD_SET_WORD_BITS & 1) != 0;
}

uint32_t smd_set_count(const smd_set_t *set)
{
    return smd_set_count_common(set, set);
}

uint32_t smd_set_count_common(const smd_set_t *a, const smd_set_t *b)
{
    uint32_t count = 0;

    for (size_t i = 0; i < SMD_COUNT(a->words); i++)
        if ((a->words[i] & b->words[i]) != 0)
            count += (uint32_t)__builtin_popcountl(a->words[i] & b->words[i]);
    return count;
}

bool smd_set_narrow(smd_set_t *set, const smd_set_t *other)
{
    if (smd_set_count_common(set, other) == 0)
        return false;
    for (size_t i = 0; i < SMD_COUNT(set->words); i++)
        set->words[i] &= other->words[i];
    return true;
}

uint32_t smd_set_next(const smd_set_t *set, uint32_t from)
{
    while (from < SMD_SET_SIZE) {
        unsigned long rest = set->words[from / SMD_SET_WORD_BITS] >> from % SMD_SET_WORD_BITS;
        if (rest != 0)
            return from + (uint32_t)__builtin_ctzl(rest);
        from += SMD_SET_WORD_BITS - from % SMD_SET_WORD_BITS;
    }
    return SMD_SET_SIZE;
}

smd_set_t smd_set_parse(const char *list)
{
    smd_set_t set = {0};

    while (isdigit((unsigned char)*list)) {
        char *end;
        unsigned long first = strtoul(list, &end, 10);
        unsigned long last = *end == '-' ? strtoul(end + 1, &end, 10) : first;
        for (unsigned long member = first; member <= last && member < SMD_SET_SIZE; member++)
            smd_set_add(&set, (uint32_t)member);
        list = *end == ',' ? end + 1 : end;
    }
    return set;
}

smd_set_text_t smd_set_text(const smd_set_t *set)
{
    smd_set_text_t out = {""};
    size_t length = 0;

    for (uint32_t first = smd_set_next(set, 0); first < SMD_SET_SIZE;) {
        size_t room = sizeof out.text - length;
        if (room < sizeof ",8190-8191,...") {
            snprintf(out.text + length, room, ",...");
            break;
        }
        uint32_t last = first;
        while (smd_set_has(set, last + 1))
            last++;
        const char *comma = length > 0 ? "," : "";
        length += first == last
                      ? (size_t)snprintf(out.text + length, room, "%s%u", comma, first)
                      : (size_t)snprintf(out.text + length, room, "%s%u-%u", comma, first, last);
        first = smd_set_next(set, last + 1);
    }
    return out;
}
