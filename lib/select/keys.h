/* Numbers byte strings from 0, in the order in which they are first seen. */
#ifndef SMD_SELECT_KEYS_H
#define SMD_SELECT_KEYS_H

#include <shmds.h>

typedef struct smd_key smd_key_t;

/* Starts zeroed. */
typedef struct {
    smd_key_t **slots; /* open addressing, at most half full */
    size_t capacity;   /* a power of two */
    uint64_t count;
} smd_keys_t;

shmds_status_t smd_keys_number(smd_keys_t *keys, const uint8_t *bytes, size_t size, uint64_t *out);
void smd_keys_free(smd_keys_t *keys);

#endif
