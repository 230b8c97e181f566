#include "cluster/send_buffer.h"

#include "base/checked.h"
#include "base/system.h"
#include "base/text.h"
#include "cluster/peers.h"
#include "cluster/serve.h"
#include "remote/transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct smd_send_buffer {
    uint8_t *bytes;
    size_t size;
    smd_server_t *server;
    smd_peers_t *peers;
    smd_network_t *network;
};

static shmds_status_t serve(smd_send_buffer_t *send_buffer, int fd,
                            const shmds_progress_t *progress, void *record)
{
    smd_peer_record_t head = {0};

    if (send_buffer->size > smd_file_size_limit())
        return smd_fail(SHMDS_E_NO_SPACE,
                        "moving rows between hosts needs %s but ulimit -f allows %s; raise it",
                        SMD_SIZE(send_buffer->size), SMD_SIZE(smd_file_size_limit()));
    errno = posix_fallocate(fd, 0, (off_t)send_buffer->size);
    if (errno != 0)
        return smd_fail_errno("cannot reserve a buffer to move rows between hosts");
    void *bytes = mmap(NULL, send_buffer->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (bytes == MAP_FAILED)
        return smd_fail_errno("cannot map a buffer to move rows between hosts");
    send_buffer->bytes = bytes;
    SMD_TRY(smd_server_launch(fd, "", send_buffer->size, progress, &head.contact,
                              &send_buffer->server));
    memcpy(record, &head, sizeof head);
    return SHMDS_OK;
}

shmds_status_t smd_send_buffer_open(size_t size, const shmds_progress_t *progress, void *record,
                                    smd_send_buffer_t **out)
{
    smd_send_buffer_t *send_buffer = calloc(1, sizeof *send_buffer);

    if (send_buffer == NULL)
        return smd_fail_memory("moving rows between hosts");
    send_buffer->size = smd_max(size, 1);
    int fd = memfd_create("shmds-send-buffer", MFD_CLOEXEC);
    shmds_status_t status = fd >= 0 ? serve(send_buffer, fd, progress, record)
                                    : smd_fail_errno("cannot make a buffer to move rows");
    if (fd >= 0)
        close(fd);
    if (status == SHMDS_OK)
        *out = send_buffer;
    else
        smd_send_buffer_close(send_buffer);
    return status;
}

void *smd_send_buffer_bytes(const smd_send_buffer_t *send_buffer)
{
    return send_buffer->bytes;
}

shmds_status_t smd_send_buffer_connect(smd_send_buffer_t *send_buffer, const void *records,
                                       size_t count, size_t self)
{
    void *block;
    size_t size;

    SMD_TRY(smd_peers_encode(records, count, 0, self, &block, &size));
    send_buffer->peers = block;
    SMD_TRY(smd_server_introduce(send_buffer->server, block, size));
    return smd_peers_network(send_buffer->peers, &send_buffer->network);
}

shmds_status_t smd_send_buffer_read(smd_send_buffer_t *send_buffer, size_t from, uint64_t offset,
                                    uint64_t size, void *out, const shmds_progress_t *progress)
{
    const smd_contact_t *source = smd_network_contact(send_buffer->network, from);
    smd_peer_read_t peer_read = {.host = from,
                                 .spans = &(smd_span_t){SMD_REGION_FILE_OFFSET + offset, size},
                                 .span_count = 1,
                                 .size = size,
                                 .targets = {&(struct iovec){out, size}, 1}};

    if (!smd_within(offset, size, source->region_size - SMD_REGION_FILE_OFFSET))
        return smd_fail(SHMDS_E_RANGE, "a read lies outside the buffer on %s", source->host);
    return smd_transfer_run(send_buffer->network, &peer_read, progress);
}

void smd_send_buffer_close(smd_send_buffer_t *send_buffer)
{
    if (send_buffer == NULL)
        return;
    smd_network_close(send_buffer->network);
    smd_server_stop(send_buffer->server);
    if (send_buffer->bytes != NULL)
        munmap(send_buffer->bytes, send_buffer->size);
    free(send_buffer->peers);
    free(send_buffer);
}
