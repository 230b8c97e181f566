/* A set of CPUs or NUMA nodes. It is a plain value, so ranks can send it to each other, and its
 * words are the masks that the kernel's calls take. */
#ifndef SMD_PLACE_SET_H
#define SMD_PLACE_SET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SMD_SET_SIZE      8192 /* the most CPUs that Linux supports */
#define SMD_SET_WORD_BITS (8 * sizeof(unsigned long))

typedef struct {
    unsigned long words[SMD_SET_SIZE / SMD_SET_WORD_BITS];
} smd_set_t;

/* Numbers that do not fit are never members. */
void smd_set_add(smd_set_t *set, uint32_t member);
bool smd_set_has(const smd_set_t *set, uint32_t member);
uint32_t smd_set_count(const smd_set_t *set);
uint32_t smd_set_count_common(const smd_set_t *a, const smd_set_t *b);

/* Keeps the members that `other` has too, unless there are none: then it returns false. */
bool smd_set_narrow(smd_set_t *set, const smd_set_t *other);

/* The least member from `from` on, or SMD_SET_SIZE. */
uint32_t smd_set_next(const smd_set_t *set, uint32_t from);
#define SMD_SET_EACH(member, set)                                                                  \
    for (uint32_t member = smd_set_next(set, 0); (member) < SMD_SET_SIZE;                          \
         (member) = smd_set_next(set, (member) + 1))

/* From and to the kernel's lists, such as "0-3,8". A text that is cut short ends in "...". */
smd_set_t smd_set_parse(const char *list);

typedef struct {
    char text[256];
} smd_set_text_t;

smd_set_text_t smd_set_text(const smd_set_t *set);

#endif
