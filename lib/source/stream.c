#include "source/stream.h"

#include "base/checked.h"
#include "base/system.h"

#include <inttypes.h>

static shmds_status_t read_next_plain(smd_stream_t *stream, void *out, size_t size, size_t *got)
{
    ssize_t length = smd_read_at(stream->fd, out, size, stream->position);

    if (length < 0)
        return smd_fail_errno("cannot read it");
    *got = (size_t)length;
    return SHMDS_OK;
}

smd_stream_t smd_stream_plain(int fd, uint64_t file_size)
{
    static const smd_stream_ops_t ops = {.read_next = read_next_plain};

    return (smd_stream_t){.ops = &ops, .fd = fd, .plain = true, .size = file_size};
}

void smd_stream_close(smd_stream_t *stream)
{
    if (stream->ops->close != NULL)
        stream->ops->close(stream);
}

shmds_status_t smd_stream_read_next(smd_stream_t *stream, void *out, size_t size, size_t *got)
{
    SMD_TRY(stream->ops->read_next(stream, out, size, got));
    stream->position += *got;
    return SHMDS_OK;
}

static shmds_status_t skip_to(smd_stream_t *stream, uint64_t offset)
{
    char scratch[16384];

    for (size_t got = 1; got > 0 && stream->position < offset;) {
        size_t size = smd_min(sizeof scratch, offset - stream->position);

        SMD_TRY(smd_stream_read_next(stream, scratch, size, &got));
        SMD_TRY(smd_read_progress_add(stream->progress, 0));
    }
    return SHMDS_OK;
}

shmds_status_t smd_stream_seek(smd_stream_t *stream, uint64_t offset)
{
    if (!stream->plain && (stream->ops->seek == NULL || !stream->partial))
        return skip_to(stream, offset);
    if (stream->ops->seek != NULL && offset != stream->position)
        SMD_TRY(stream->ops->seek(stream, offset));
    stream->position = offset;
    return SHMDS_OK;
}

shmds_status_t smd_stream_read(smd_stream_t *stream, void *out, size_t size, uint64_t offset)
{
    size_t got = 0;

    SMD_TRY(smd_stream_seek(stream, offset));
    if (stream->position == offset)
        SMD_TRY(smd_stream_read_next(stream, out, size, &got));
    if (got < size)
        return smd_fail(SHMDS_E_FORMAT,
                        "it is truncated: it ends after %" PRIu64 " bytes; copy it again",
                        stream->position);
    return SHMDS_OK;
}

shmds_status_t smd_stream_verify(smd_stream_t *stream, uint64_t offset)
{
    if (stream->plain)
        return SHMDS_OK;
    SMD_TRY(smd_stream_seek(stream, offset));
    return skip_to(stream, UINT64_MAX);
}
