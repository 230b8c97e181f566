/* read-proc PID...: the peer of shmds-inspect. It reads `maps` of every process and `smaps_rollup`
 * of the given ones, parses nothing, and prints how many bytes that was. */
#include "bench.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

/* Returns the size; 0 if the process has ended or may not be read. */
static size_t read_file(int proc, const char *pid, const char *name)
{
    static char buffer[1 << 16];
    size_t size = 0;

    snprintf(buffer, sizeof buffer, "%s/%s", pid, name);
    int fd = openat(proc, buffer, O_RDONLY);
    if (fd < 0)
        return 0;
    for (ssize_t got; (got = read(fd, buffer, sizeof buffer)) > 0;)
        size += (size_t)got;
    close(fd);
    return size;
}

int main(int argc, char **argv)
{
    DIR *proc = opendir("/proc");
    size_t total = 0;

    require(proc != NULL, "cannot list /proc");
    for (struct dirent *entry; (entry = readdir(proc)) != NULL;)
        if (entry->d_name[0] >= '1' && entry->d_name[0] <= '9')
            total += read_file(dirfd(proc), entry->d_name, "maps");
    for (int i = 1; i < argc; i++) {
        size_t size = read_file(dirfd(proc), argv[i], "smaps_rollup");

        require(size > 0, "cannot read a holder's smaps_rollup");
        total += size;
    }
    closedir(proc);
    printf("%zu\n", total);
    return 0;
}
