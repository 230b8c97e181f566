#include "select/keys.h"

#include "base/error.h"
#include "base/hash.h"

#include <stdlib.h>
#include <string.h>

struct smd_key {
    uint64_t number;
    size_t size;
    uint8_t bytes[];
};

/* The key's slot, or the empty one where it belongs. */
static smd_key_t **find(const smd_keys_t *keys, const uint8_t *bytes, size_t size)
{
    for (size_t at = smd_hash(0, bytes, size);; at++) {
        smd_key_t **slot = &keys->slots[at & (keys->capacity - 1)];

        if (*slot == NULL || ((*slot)->size == size && memcmp((*slot)->bytes, bytes, size) == 0))
            return slot;
    }
}

static shmds_status_t grow(smd_keys_t *keys)
{
    smd_keys_t larger = {.capacity = keys->capacity ? 2 * keys->capacity : 64,
                         .count = keys->count};

    larger.slots = calloc(larger.capacity, sizeof *larger.slots);
    if (larger.slots == NULL)
        return smd_fail_memory("the different values of strata or groups");
    for (size_t i = 0; i < keys->capacity; i++)
        if (keys->slots[i] != NULL)
            *find(&larger, keys->slots[i]->bytes, keys->slots[i]->size) = keys->slots[i];
    free(keys->slots);
    *keys = larger;
    return SHMDS_OK;
}

shmds_status_t smd_keys_number(smd_keys_t *keys, const uint8_t *bytes, size_t size, uint64_t *out)
{
    if (keys->count >= keys->capacity / 2)
        SMD_TRY(grow(keys));
    smd_key_t **slot = find(keys, bytes, size);
    if (*slot == NULL) {
        smd_key_t *key = malloc(sizeof *key + size);

        if (key == NULL)
            return smd_fail_memory("the different values of strata or groups");
        key->number = keys->count++;
        key->size = size;
        memcpy(key->bytes, bytes, size);
        *slot = key;
    }
    *out = (*slot)->number;
    return SHMDS_OK;
}

void smd_keys_free(smd_keys_t *keys)
{
    for (size_t i = 0; i < keys->capacity; i++)
        free(keys->slots[i]);
    free(keys->slots);
}
