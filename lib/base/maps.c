#include "base/maps.h"

#include "base/error.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* Reads a number and steps over the character after it. With strtoull, parsing took as long as
 * the kernel's printing. */
static uint64_t take_number(const char **text, unsigned base)
{
    uint64_t value = 0;

    for (char c; (c = **text) != '\0';) {
        ++*text;
        if (c >= '0' && c <= '9')
            value = value * base + (unsigned)(c - '0');
        else if (c >= 'a' && c <= 'f')
            value = value * base + (unsigned)(c - 'a' + 10);
        else
            break;
    }
    return value;
}

/* "START-END rwxp OFFSET MAJOR:MINOR INODE   NAME" */
static bool parse_mapping(const char *line, smd_mapping_t *out)
{
    out->start = take_number(&line, 16);
    out->end = take_number(&line, 16);
    if (strnlen(line, 5) < 5)
        return false;
    out->readable = line[0] == 'r';
    out->shared = line[3] == 's';
    line += 5;
    out->offset = take_number(&line, 16);
    unsigned device_major = (unsigned)take_number(&line, 16);
    unsigned device_minor = (unsigned)take_number(&line, 16);
    out->file.device = makedev(device_major, device_minor);
    out->file.inode = take_number(&line, 10);
    out->name = line + strspn(line, " ");
    return true;
}

shmds_status_t smd_process_mappings(pid_t pid, smd_mapping_fn visit, void *context)
{
    shmds_status_t status = SHMDS_OK;
    char buffer[8192], *line = NULL;
    size_t size = 0;
    int fd;

    SMD_TRY(smd_process_open(pid, "maps", &fd));
    FILE *maps = fdopen(fd, "r");
    if (maps == NULL) {
        close(fd);
        return smd_fail_memory("reading a process's mappings");
    }
    setvbuf(maps, buffer, _IOFBF, sizeof buffer);
    for (ssize_t length; status == SHMDS_OK && (length = getline(&line, &size, maps)) > 0;) {
        smd_mapping_t mapping;

        line[length - 1] = '\0';
        if (parse_mapping(line, &mapping))
            status = visit(context, &mapping);
    }
    if (status == SHMDS_OK && !feof(maps))
        status = errno == ESRCH ? smd_fail(SHMDS_E_NOT_FOUND, "process %d has ended", pid)
                                : smd_fail_errno("cannot read the mappings of process %d",
                                                 pid != 0 ? pid : getpid());
    free(line);
    fclose(maps);
    return status;
}
