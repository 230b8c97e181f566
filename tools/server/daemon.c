#include "server.h"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static volatile sig_atomic_t was_signalled;

static void note_signal(int number)
{
    (void)number;
    was_signalled = 1;
}

bool is_asked_to_end(void)
{
    return was_signalled;
}

/* A scheduler sends its warning signals to every process of a job, but means the trainer. */
static void set_signals(void)
{
    struct sigaction noting = {.sa_handler = note_signal, .sa_flags = SA_RESTART};
    sigset_t none;

    signal(SIGHUP, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGUSR1, SIG_IGN);
    signal(SIGUSR2, SIG_IGN);
    sigaction(SIGINT, &noting, NULL);
    sigaction(SIGTERM, &noting, NULL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

/* Closes inherited descriptors: a launcher or a peer may be waiting for one of them to close. */
static void shed_descriptors(void)
{
    int null = open("/dev/null", O_WRONLY);

    dup2(null, STDOUT_FILENO);
    dup2(null, STDERR_FILENO);
    DIR *folder = opendir("/proc/self/fd");
    if (folder == NULL)
        return;
    for (const struct dirent *entry; (entry = readdir(folder)) != NULL;) {
        int fd = (int)strtol(entry->d_name, NULL, 10);

        if (fd > SMD_SERVED_FD && fd != dirfd(folder))
            close(fd);
    }
    closedir(folder);
}

/* A rank is often bound to one core. The job's cpuset still applies. */
static void unbind(void)
{
    cpu_set_t all[8];

    memset(all, 0xff, sizeof all);
    sched_setaffinity(0, sizeof all, all);
}

static void raise_limit(int resource)
{
    struct rlimit limit;

    if (getrlimit(resource, &limit) != 0)
        return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(resource, &limit);
}

void become_daemon(void)
{
    /* Leave the maker's process group before the fork. The maker goes on once the parent has
     * exited, and may then signal its group. */
    setsid();
    pid_t child = fork();
    if (child != 0 || chdir("/") != 0)
        _exit(child > 0 ? EXIT_SUCCESS : EXIT_FAILURE);
    set_signals();
    shed_descriptors();
    unbind();
    raise_limit(RLIMIT_MEMLOCK);
    raise_limit(RLIMIT_NOFILE);
    raise_limit(RLIMIT_NPROC);
}
