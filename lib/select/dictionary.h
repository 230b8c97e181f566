/* Numbers byte strings from 0, in the order in which they are first seen. */
#ifndef SMD_SELECT_DICTIONARY_H
#define SMD_SELECT_DICTIONARY_H

#include <shmds.h>

typedef struct smd_dictionary_entry smd_dictionary_entry_t;

/* Starts zeroed. */
typedef struct {
    smd_dictionary_entry_t **slots; /* open addressing, at most half full */
    size_t capacity;                /* a power of two */
    uint64_t count;
} smd_dictionary_t;

shmds_status_t smd_dictionary_number(smd_dictionary_t *dictionary, const uint8_t *bytes,
                                     size_t size, uint64_t *out);
void smd_dictionary_free(smd_dictionary_t *dictionary);

#endif
