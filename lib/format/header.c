#include "format/header.h"

#include "base/system.h"

#include <string.h>
#include <time.h>

static const uint8_t magic[8] = {0x89, 'S', 'H', 'M', 'D', 'S', '\r', '\n'};

shmds_status_t smd_header_init(smd_header_t *header, shmds_lifetime_t lifetime)
{
    *header = (smd_header_t){
        .version = SMD_FORMAT_OLDEST, .lifetime = lifetime, .created = (uint64_t)time(NULL)};
    memcpy(header->magic, magic, sizeof magic);
    return smd_random(header->id, sizeof header->id);
}

bool smd_header_is_ours(const smd_header_t *header)
{
    return memcmp(header->magic, magic, sizeof magic) == 0;
}

static bool read_header(int fd, smd_header_t *out)
{
    ssize_t got = smd_read_at(fd, out, sizeof *out, 0);

    if (got != (ssize_t)sizeof *out)
        memset(out, 0, sizeof *out);
    return got >= 0;
}

shmds_status_t smd_header_read(int fd, smd_header_t *out)
{
    return read_header(fd, out) ? SHMDS_OK : smd_fail_errno("cannot read a segment's header");
}

bool smd_header_peek(int fd, smd_header_t *out)
{
    return read_header(fd, out) && smd_header_is_ours(out);
}

bool smd_header_is_newer(const smd_header_t *header)
{
    return smd_header_is_ours(header) &&
           (header->version > SMD_FORMAT_VERSION || header->features != 0);
}

shmds_status_t smd_header_check(const smd_header_t *header)
{
    if (!smd_header_is_ours(header))
        return smd_fail(SHMDS_E_FORMAT, "it is damaged: the magic number is missing");
    if (smd_header_is_newer(header))
        return smd_fail(
            SHMDS_E_FORMAT,
            "it has format %u with features 0x%x, but shmds %s reads only up to format %d; "
            "upgrade shmds",
            header->version, header->features, shmds_version(), SMD_FORMAT_VERSION);
    if (header->version == 0 || header->sealed > 1 || header->lifetime > SHMDS_PERSISTENT)
        return smd_fail(SHMDS_E_FORMAT, "it is damaged: the header makes no sense");
    return SHMDS_OK;
}
