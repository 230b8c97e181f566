#include "flat/marker.h"

#include "base/checked.h"
#include "base/system.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define NAME "shmds-flat"

bool smd_marker_place(void *page, const smd_marker_t *marker)
{
    char name[128];

    snprintf(name, sizeof name, NAME ":%" PRIu64 ":%" PRIu64 ":%" PRIu64 ":%" PRIu64 ":%" PRIu64,
             marker->inode, marker->column, marker->bytes, marker->budget, marker->span);
    int fd = memfd_create(name, MFD_CLOEXEC);
    if (fd < 0)
        return false;
    void *mapped = mmap(page, (size_t)getpagesize(), PROT_NONE, MAP_PRIVATE | MAP_FIXED, fd, 0);
    smd_close(fd);
    return mapped != MAP_FAILED;
}

void smd_marker_set_copy(void *page)
{
    mprotect(page, (size_t)getpagesize(), PROT_READ);
}

bool smd_marker_parse(const smd_mapping_t *mapping, smd_marker_t *out)
{
    static const char prefix[] = "/memfd:" NAME;
    uint64_t *fields[] = {&out->inode, &out->column, &out->bytes, &out->budget, &out->span};

    if (strncmp(mapping->name, prefix, sizeof prefix - 1) != 0)
        return false;
    const char *at = mapping->name + sizeof prefix - 1;
    for (size_t i = 0; i < SMD_COUNT(fields); i++) {
        char *end;

        if (*at != ':')
            return false;
        *fields[i] = strtoull(at + 1, &end, 10);
        at = end;
    }
    out->address = mapping->end;
    out->is_copy = mapping->readable;
    return out->bytes <= out->span && out->span <= UINT64_MAX - out->address;
}
