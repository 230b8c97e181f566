#include "group/bundle.h"

#include "base/checked.h"

#include <stdlib.h>
#include <string.h>

void smd_message_write(const smd_message_t *message, uint8_t *out)
{
    memset(out + smd_message_padded_size(message->head) - 8, 0, 8);
    memcpy(out, &message->head, sizeof message->head);
    if (message->head.size > 0)
        memcpy(out + sizeof message->head, message->bytes, message->head.size);
}

uint8_t *smd_bundle_extend(smd_bundle_t *bundle, size_t size)
{
    if (size > SIZE_MAX / 4)
        return NULL;
    if (bundle->index == NULL || size > bundle->capacity - bundle->size) {
        size_t capacity = smd_max(bundle->size + size, bundle->capacity * 2);
        smd_bytes_t *block = realloc(bundle->index, bundle->ranks * sizeof *block + capacity);
        if (block == NULL)
            return NULL;
        bundle->index = block;
        bundle->capacity = capacity;
    }
    bundle->size += size;
    return smd_bundle_bytes(bundle) + bundle->size - size;
}

bool smd_bundle_index(smd_bundle_t *bundle)
{
    size_t at = 0;

    for (uint32_t rank = 0; rank < bundle->ranks; rank++) {
        smd_head_t head;
        if (bundle->size - at < sizeof head)
            return false;
        const uint8_t *message = smd_bundle_bytes(bundle) + at;
        memcpy(&head, message, sizeof head);
        if (head.status > UINT8_MAX || smd_message_padded_size(head) > bundle->size - at)
            return false;
        bundle->index[rank] = (smd_bytes_t){message + sizeof head, head.size};
        at += smd_message_padded_size(head);
    }
    return at == bundle->size;
}

shmds_status_t smd_bundle_status(const smd_bundle_t *bundle, uint32_t rank)
{
    return (shmds_status_t)((const smd_head_t *)bundle->index[rank].bytes)[-1].status;
}
