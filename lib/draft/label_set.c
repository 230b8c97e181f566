#include "draft/label_set.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/hash.h"

#define FIRST_SLOTS 8

smd_label_t smd_label_set_at(const smd_label_set_t *set, uint64_t number)
{
    const uint64_t *offsets = (const uint64_t *)set->offsets.bytes;

    return (smd_label_t){set->bytes.bytes + offsets[number], offsets[number + 1] - offsets[number]};
}

static bool is_at(const smd_label_set_t *set, smd_label_t label, uint64_t number)
{
    smd_label_t held = smd_label_set_at(set, number);

    return held.size == label.size &&
           (label.size == 0 || memcmp(held.bytes, label.bytes, label.size) == 0);
}

/* The slot that holds the label's number, or the free one where it belongs. */
static uint64_t *slot_of(const smd_label_set_t *set, smd_label_t label)
{
    uint64_t *slots = (uint64_t *)set->slots.bytes, last = set->slots.size / sizeof *slots - 1;
    uint64_t at = smd_hash(0, label.bytes, label.size) & last;

    while (slots[at] != SMD_NO_LABEL && !is_at(set, label, slots[at]))
        at = (at + 1) & last;
    return &slots[at];
}

uint64_t smd_label_set_find(const smd_label_set_t *set, smd_label_t label, uint64_t guess)
{
    if (guess < set->count && is_at(set, label, guess))
        return guess;
    return set->count > 0 ? *slot_of(set, label) : SMD_NO_LABEL;
}

static shmds_status_t double_slots(smd_label_set_t *set, smd_budget_t *budget)
{
    SMD_TRY(smd_growable_extend(&set->slots, budget,
                                smd_max(set->slots.size, FIRST_SLOTS * sizeof(uint64_t))));
    memset(set->slots.bytes, 0xff, set->slots.size);
    for (uint64_t number = 0; number < set->count; number++)
        *slot_of(set, smd_label_set_at(set, number)) = number;
    return SHMDS_OK;
}

shmds_status_t smd_label_set_add(smd_label_set_t *set, smd_budget_t *budget, smd_label_t label)
{
    uint64_t start = set->bytes.size;

    if (set->count * 2 >= set->slots.size / sizeof(uint64_t))
        SMD_TRY(double_slots(set, budget));
    SMD_TRY(smd_growable_extend(&set->bytes, budget, label.size));
    if (label.size > 0)
        memcpy(set->bytes.bytes + start, label.bytes, label.size);
    SMD_TRY(
        smd_growable_extend(&set->offsets, budget, (set->count == 0 ? 2 : 1) * sizeof(uint64_t)));
    uint64_t *offsets = (uint64_t *)set->offsets.bytes;
    offsets[set->count] = start;
    offsets[set->count + 1] = set->bytes.size;
    *slot_of(set, smd_label_set_at(set, set->count)) = set->count;
    set->count++;
    return SHMDS_OK;
}

void smd_label_set_free(smd_label_set_t *set, smd_budget_t *budget)
{
    smd_growable_free(&set->bytes, budget);
    smd_growable_free(&set->offsets, budget);
    smd_growable_free(&set->slots, budget);
    set->count = 0;
}
