#include "audit/process.h"

#include "base/system.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

typedef struct {
    char text[64];
} path_t;

static path_t path_of(pid_t pid, const char *file)
{
    path_t path;

    if (pid == 0)
        snprintf(path.text, sizeof path.text, SMD_OWN_PROC "%s", file);
    else
        snprintf(path.text, sizeof path.text, "/proc/%d/%s", pid, file);
    return path;
}

shmds_status_t smd_process_open(pid_t pid, const char *file, int *fd)
{
    path_t path = path_of(pid, file);

    *fd = open(path.text, O_RDONLY | O_CLOEXEC);
    if (*fd >= 0)
        return SHMDS_OK;
    if (pid != 0 && (errno == ENOENT || errno == ESRCH))
        return smd_fail(SHMDS_E_NOT_FOUND, "there is no process %d", pid);
    if (errno == EACCES || errno == EPERM)
        return smd_fail(SHMDS_E_UNSUPPORTED,
                        "the kernel does not allow reading %s; that takes the same user and "
                        "kernel.yama.ptrace_scope=0, or CAP_SYS_PTRACE, or a search from inside "
                        "the process",
                        path.text);
    return smd_fail_errno("cannot open %s", path.text);
}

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
                                : smd_fail_errno("cannot read %s", path_of(pid, "maps").text);
    free(line);
    fclose(maps);
    return status;
}

bool smd_process_usage(pid_t pid, smd_usage_t *out)
{
    char text[2048];

    *out = (smd_usage_t){0};
    if (!smd_read_text(text, sizeof text, "%s", path_of(pid, "smaps_rollup").text) ||
        !smd_text_field(text, "Rss:", &out->rss) || !smd_text_field(text, "Pss:", &out->pss))
        return false;
    /* Linux before 5.3 does not split the proportional size. */
    if (!smd_text_field(text, "Pss_Anon:", &out->anonymous))
        smd_text_field(text, "Anonymous:", &out->anonymous);
    smd_text_field(text, "Pss_File:", &out->files);
    smd_text_field(text, "Pss_Shmem:", &out->shared_memory);
    return true;
}
