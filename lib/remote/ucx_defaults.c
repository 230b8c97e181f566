/* Part of the module: turns off UCX's signal handlers, memory hooks and messages.
 *
 * UCX sets these up in its constructors, from the environment and from ucx.conf files. The
 * environment belongs to the program, whose threads may read or change it at any time, so we give
 * UCX one more such file. The module is linked with -z initfirst, which makes the constructor here
 * run before UCX's own. The user's variables and files are read later, and so they win. */
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

/* Declared here, because ucs/config/parser.h does not compile as ISO C in UCX 1.22. */
void ucs_config_parse_config_file(const char *folder, const char *name, int override);

static const char defaults[] = "UCX_HANDLE_ERRORS=none\n"
                               "UCX_ERROR_SIGNALS=\n"
                               "UCX_DEBUG_SIGNO=0\n"
                               "UCX_MEM_EVENTS=n\n"
                               "UCX_MEM_MALLOC_HOOKS=n\n"
                               "UCX_MEM_MALLOC_RELOC=n\n"
                               "UCX_MEM_MMAP_HOOK_MODE=none\n"
                               "UCX_MEMTYPE_CACHE=n\n"
                               "UCX_VFS_ENABLE=n\n"
                               "UCX_LOG_LEVEL=fatal\n"
                               "UCX_MEM_LOG_LEVEL=fatal\n"
                               "UCX_WARN_UNUSED_ENV_VARS=n\n";

static const struct link_map *library_at(const void *address)
{
    Dl_info info;
    void *library;

    return dladdr1(address, &info, &library, RTLD_DL_LINKMAP) != 0 ? library : NULL;
}

/* A UCX that the program loaded earlier keeps its settings, and other threads may be using them.
 * The loader lists libraries in the order of loading, and holds its lock during constructors. */
static bool is_ucx_new(void)
{
    const struct link_map *ucs = library_at(__extension__(void *) ucs_config_parse_config_file);
    const struct link_map *each = library_at(defaults);

    while (each != NULL && each != ucs)
        each = each->l_next;
    return each != NULL;
}

/* A descriptor from which the defaults can be read, or -1. A file would raise SIGXFSZ under
 * `ulimit -f 0`, so a pipe serves then. A pipe is the second choice because reading it would not
 * end while a child, forked at this very moment, kept the other end open. */
static int open_defaults(void)
{
    const size_t size = sizeof defaults - 1;
    struct rlimit limit;
    int ends[2];

    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur >= size)
        ends[0] = ends[1] = memfd_create("ucx.conf", MFD_CLOEXEC);
    else if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    if (ends[0] < 0)
        return -1;
    bool is_written = write(ends[1], defaults, size) == (ssize_t)size;
    if (ends[1] != ends[0])
        close(ends[1]);
    if (is_written)
        return ends[0];
    close(ends[0]);
    return -1;
}

__attribute__((constructor)) static void set_defaults(void)
{
    int fd = is_ucx_new() ? open_defaults() : -1;
    char name[16];

    if (fd < 0)
        return;
    snprintf(name, sizeof name, "%d", fd);
    ucs_config_parse_config_file("/proc/thread-self/fd", name, true);
    close(fd);
}
