/* What one exchange delivers: a message from each rank, end to end. */
#ifndef SMD_GROUP_BUNDLE_H
#define SMD_GROUP_BUNDLE_H

#include "group/group.h"

#define SMD_MAX_MESSAGE ((size_t)1 << 30)

/* A message is this head, its bytes, and zeros up to a multiple of 8. If the status is a
 * failure, the bytes are the reason for it. */
typedef struct {
    uint32_t status;
    uint32_t size;
} smd_head_t;

typedef struct {
    smd_head_t head;
    const void *bytes;
} smd_message_t;

static inline size_t smd_message_padded_size(smd_head_t head)
{
    return sizeof head + (((size_t)head.size + 7) & ~(size_t)7);
}

/* Writes smd_message_padded_size() bytes. */
void smd_message_write(const smd_message_t *message, uint8_t *out);

/* The index and the messages are one block, so that nothing can fail on one rank alone once they
 * have arrived. Start with {.ranks = ...}, and free `index`. */
typedef struct {
    uint32_t ranks;
    smd_bytes_t *index;
    size_t size, capacity; /* of the messages */
} smd_bundle_t;

static inline uint8_t *smd_bundle_bytes(const smd_bundle_t *bundle)
{
    return (uint8_t *)(bundle->index + bundle->ranks);
}

/* Adds `size` bytes for the caller to fill. NULL if there is no memory. */
uint8_t *smd_bundle_extend(smd_bundle_t *bundle, size_t size);

/* Fills the index from these untrusted bytes. False unless they are one message for each rank. */
bool smd_bundle_index(smd_bundle_t *bundle);

/* Of a rank's message, once it is indexed. */
shmds_status_t smd_bundle_status(const smd_bundle_t *bundle, uint32_t rank);

#endif
