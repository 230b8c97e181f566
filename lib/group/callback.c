/* Messages of any size over an allgather of one size. */
#include "base/checked.h"
#include "base/error.h"
#include "group/channel.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    smd_channel_t channel;
    shmds_allgather_fn allgather;
    void *context;
    uint32_t size;
    smd_head_t heads[]; /* allocated early, so a rank without memory can still say so */
} callback_t;

static shmds_status_t call(const callback_t *callback, const void *mine, void *all, size_t size)
{
    if (callback->size == 1) {
        memcpy(all, mine, size);
        return SHMDS_OK;
    }
    int code = callback->allgather(callback->context, mine, all, size);
    if (code != 0)
        return smd_fail(SHMDS_E_PEER, "the group's allgather failed with code %d", code);
    return SHMDS_OK;
}

static shmds_status_t agree_on_memory(callback_t *callback, bool have_memory)
{
    smd_head_t mine = {.status = have_memory ? SHMDS_OK : SHMDS_E_NO_MEMORY};

    SMD_TRY(call(callback, &mine, callback->heads, sizeof mine));
    for (uint32_t rank = 0; rank < callback->size; rank++)
        if (callback->heads[rank].status != SHMDS_OK)
            return smd_fail(SHMDS_E_NO_MEMORY, "rank %u is out of memory for the group's messages",
                            rank);
    return SHMDS_OK;
}

static shmds_status_t close_gaps(smd_bundle_t *all, size_t stride)
{
    uint8_t *bytes = smd_bundle_bytes(all);

    all->size = 0;
    for (uint32_t rank = 0; rank < all->ranks; rank++) {
        smd_head_t head;
        memcpy(&head, bytes + rank * stride, sizeof head);
        if (smd_message_padded_size(head) > stride)
            return smd_fail(SHMDS_E_FORMAT, "the group's allgather garbled rank %u's bytes", rank);
        memmove(bytes + all->size, bytes + rank * stride, smd_message_padded_size(head));
        all->size += smd_message_padded_size(head);
    }
    return SHMDS_OK;
}

static shmds_status_t exchange(smd_channel_t *channel, const smd_message_t *mine, smd_bundle_t *all,
                               const shmds_progress_t *progress)
{
    callback_t *callback = (callback_t *)channel;
    size_t stride = smd_message_padded_size(mine->head);

    (void)progress; /* the waiting happens in the caller's function */
    SMD_TRY(call(callback, &mine->head, callback->heads, sizeof mine->head));
    for (uint32_t rank = 0; rank < callback->size; rank++)
        stride = smd_max(stride, smd_message_padded_size(callback->heads[rank]));

    /* Room for each rank's message, and for one more to send from. */
    uint8_t *received = smd_bundle_extend(all, stride * (callback->size + 1));
    SMD_TRY(agree_on_memory(callback, received != NULL));
    if (received == NULL)
        return smd_fail_memory("the group's messages");
    uint8_t *own = received + stride * callback->size;
    memset(own, 0, stride);
    smd_message_write(mine, own);
    SMD_TRY(call(callback, own, received, stride));
    return close_gaps(all, stride);
}

static void close_channel(smd_channel_t *channel)
{
    free(channel);
}

shmds_status_t smd_channel_callback(const shmds_group_options_t *options, uint32_t size,
                                    smd_channel_t **out)
{
    callback_t *callback = calloc(1, sizeof *callback + size * sizeof *callback->heads);

    if (callback == NULL)
        return smd_fail_memory("a group");
    callback->channel = (smd_channel_t){exchange, close_channel};
    callback->allgather = options->allgather;
    callback->context = options->context;
    callback->size = size;
    *out = &callback->channel;
    return SHMDS_OK;
}
