#include "select/dictionary.h"

#include "base/error.h"
#include "base/hash.h"

#include <stdlib.h>
#include <string.h>

struct smd_dictionary_entry {
    uint64_t number;
    size_t size;
    uint8_t bytes[];
};

/* The entry's slot, or the empty one where it belongs. */
static smd_dictionary_entry_t **find(const smd_dictionary_t *dictionary, const uint8_t *bytes,
                                     size_t size)
{
    for (size_t at = smd_hash(0, bytes, size);; at++) {
        smd_dictionary_entry_t **slot = &dictionary->slots[at & (dictionary->capacity - 1)];

        if (*slot == NULL || ((*slot)->size == size && memcmp((*slot)->bytes, bytes, size) == 0))
            return slot;
    }
}

static shmds_status_t grow(smd_dictionary_t *dictionary)
{
    smd_dictionary_t larger = {.capacity = dictionary->capacity ? 2 * dictionary->capacity : 64,
                               .count = dictionary->count};

    larger.slots = calloc(larger.capacity, sizeof *larger.slots);
    if (larger.slots == NULL)
        return smd_fail_memory("the different values of strata or groups");
    for (size_t i = 0; i < dictionary->capacity; i++)
        if (dictionary->slots[i] != NULL)
            *find(&larger, dictionary->slots[i]->bytes, dictionary->slots[i]->size) =
                dictionary->slots[i];
    free(dictionary->slots);
    *dictionary = larger;
    return SHMDS_OK;
}

shmds_status_t smd_dictionary_number(smd_dictionary_t *dictionary, const uint8_t *bytes,
                                     size_t size, uint64_t *out)
{
    if (dictionary->count >= dictionary->capacity / 2)
        SMD_TRY(grow(dictionary));
    smd_dictionary_entry_t **slot = find(dictionary, bytes, size);
    if (*slot == NULL) {
        smd_dictionary_entry_t *entry = malloc(sizeof *entry + size);

        if (entry == NULL)
            return smd_fail_memory("the different values of strata or groups");
        entry->number = dictionary->count++;
        entry->size = size;
        memcpy(entry->bytes, bytes, size);
        *slot = entry;
    }
    *out = (*slot)->number;
    return SHMDS_OK;
}

void smd_dictionary_free(smd_dictionary_t *dictionary)
{
    for (size_t i = 0; i < dictionary->capacity; i++)
        free(dictionary->slots[i]);
    free(dictionary->slots);
}
