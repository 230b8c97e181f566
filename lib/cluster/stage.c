#include "base/checked.h"
#include "base/system.h"
#include "base/text.h"
#include "cluster/control.h"
#include "remote/transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct smd_stage {
    uint8_t *bytes;
    size_t size;
    smd_server_t *server;
    smd_peers_t *peers;
    smd_network_t *network;
};

static shmds_status_t serve(smd_stage_t *stage, int fd, const shmds_progress_t *progress,
                            void *card)
{
    smd_card_t head = {0};

    if (stage->size > smd_file_size_limit())
        return smd_fail(SHMDS_E_NO_SPACE,
                        "moving rows between hosts needs %s but ulimit -f allows %s; raise it",
                        SMD_SIZE(stage->size), SMD_SIZE(smd_file_size_limit()));
    errno = posix_fallocate(fd, 0, (off_t)stage->size);
    if (errno != 0)
        return smd_fail_errno("cannot reserve a buffer to move rows between hosts");
    void *bytes = mmap(NULL, stage->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (bytes == MAP_FAILED)
        return smd_fail_errno("cannot map a buffer to move rows between hosts");
    stage->bytes = bytes;
    SMD_TRY(smd_server_launch(fd, "", stage->size, progress, &head.contact, &stage->server));
    memcpy(card, &head, sizeof head);
    return SHMDS_OK;
}

shmds_status_t smd_stage_open(size_t size, const shmds_progress_t *progress, void *card,
                              smd_stage_t **out)
{
    smd_stage_t *stage = calloc(1, sizeof *stage);

    if (stage == NULL)
        return smd_fail_memory("moving rows between hosts");
    stage->size = smd_max(size, 1);
    int fd = memfd_create("shmds-stage", MFD_CLOEXEC);
    shmds_status_t status = fd >= 0 ? serve(stage, fd, progress, card)
                                    : smd_fail_errno("cannot make a buffer to move rows");
    if (fd >= 0)
        close(fd);
    if (status == SHMDS_OK)
        *out = stage;
    else
        smd_stage_close(stage);
    return status;
}

void *smd_stage_bytes(const smd_stage_t *stage)
{
    return stage->bytes;
}

shmds_status_t smd_stage_connect(smd_stage_t *stage, const void *cards, size_t count, size_t self)
{
    void *block;
    size_t size;

    SMD_TRY(smd_peers_encode(cards, count, 0, self, &block, &size));
    stage->peers = block;
    SMD_TRY(smd_server_introduce(stage->server, block, size));
    return smd_peers_network(stage->peers, &stage->network);
}

shmds_status_t smd_stage_read(smd_stage_t *stage, size_t from, uint64_t offset, uint64_t size,
                              void *out, const shmds_progress_t *progress)
{
    const smd_contact_t *source = smd_network_contact(stage->network, from);
    smd_leg_t leg = {.host = from,
                     .spans = &(smd_span_t){SMD_WINDOW_FILE + offset, size},
                     .span_count = 1,
                     .size = size,
                     .targets = {&(struct iovec){out, size}, 1}};

    if (!smd_within(offset, size, source->window_size - SMD_WINDOW_FILE))
        return smd_fail(SHMDS_E_RANGE, "a read lies outside the buffer on %s", source->host);
    return smd_transfer_run(stage->network, &leg, progress);
}

void smd_stage_close(smd_stage_t *stage)
{
    if (stage == NULL)
        return;
    smd_network_close(stage->network);
    smd_server_stop(stage->server);
    if (stage->bytes != NULL)
        munmap(stage->bytes, stage->size);
    free(stage->peers);
    free(stage);
}
