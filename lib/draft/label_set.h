/* Different byte strings, numbered in the order of their arrival. */
#ifndef SMD_DRAFT_LABEL_SET_H
#define SMD_DRAFT_LABEL_SET_H

#include "backing/growable.h"

#define SMD_NO_LABEL UINT64_MAX

/* Start with zeros. */
typedef struct {
    uint64_t count;
    smd_growable_t bytes;
    smd_growable_t offsets; /* count + 1 of them, unless the count is 0 */
    smd_growable_t slots;   /* a hash table of numbers */
} smd_label_set_t;

typedef struct {
    const uint8_t *bytes;
    uint64_t size;
} smd_label_t;

smd_label_t smd_label_set_at(const smd_label_set_t *set, uint64_t number);

/* The label's number, or SMD_NO_LABEL. `guess` is tried first, and may be any number. */
uint64_t smd_label_set_find(const smd_label_set_t *set, smd_label_t label, uint64_t guess);

/* Gives a label that is not in the set the next number. After a failure, only free the set. */
shmds_status_t smd_label_set_add(smd_label_set_t *set, smd_budget_t *budget, smd_label_t label);

/* Empties the set, and takes its bytes off the budget. */
void smd_label_set_free(smd_label_set_t *set, smd_budget_t *budget);

#endif
