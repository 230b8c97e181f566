/* The two ways in which ranks reach each other. */
#ifndef SMD_GROUP_CHANNEL_H
#define SMD_GROUP_CHANNEL_H

#include "group/bundle.h"
#include "group/launcher.h"

typedef struct smd_channel smd_channel_t;

struct smd_channel {
    /* Adds every rank's message to an empty bundle. After a failure the channel is only closed. */
    shmds_status_t (*exchange)(smd_channel_t *channel, const smd_message_t *mine, smd_bundle_t *all,
                               const shmds_progress_t *progress);
    void (*close)(smd_channel_t *channel);
};

/* Through the caller's allgather, which a group of one need not have. */
shmds_status_t smd_channel_callback(const shmds_group_options_t *options, uint32_t size,
                                    smd_channel_t **out);

/* Through a folder. Returns once all ranks have arrived. */
shmds_status_t smd_channel_folder(const shmds_group_options_t *options, const smd_launch_t *launch,
                                  smd_channel_t **out);

#endif
