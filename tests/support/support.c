#include "support/support.h"

#include <dirent.h>
#include <ftw.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static char segments[] = "/dev/shm/shmds-test-XXXXXX";
static char scratch[] = "/tmp/shmds-test-XXXXXX";

void sandbox_enter(void)
{
    static const char *const inherited[] = {"SHMDS_NAMESPACE", "SLURM_JOB_ID", "PBS_JOBID",
                                            "LSB_JOBID"};

    cr_assert_not_null(mkdtemp(segments));
    cr_assert_not_null(mkdtemp(scratch));
    setenv("SHMDS_DIR", segments, 1);
    for (size_t i = 0; i < sizeof inherited / sizeof *inherited; i++)
        unsetenv(inherited[i]);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    remove(path);
    return 0;
}

void sandbox_leave(void)
{
    nftw(segments, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

size_t segment_file_count(void)
{
    const char *path = getenv("SHMDS_DIR");
    DIR *folder = path != NULL ? opendir(path) : NULL;
    size_t count = 0;

    if (folder == NULL)
        return SIZE_MAX;
    while (readdir(folder) != NULL)
        count++;
    closedir(folder);
    return count - 2;
}

const char *scratch_path(const char *name)
{
    static char paths[8][PATH_MAX];
    static unsigned next;
    char *path = paths[next++ % 8];

    snprintf(path, PATH_MAX, "%s/%s", scratch, name);
    return path;
}

const char *source_path(const char *name)
{
    static char path[PATH_MAX];
    const char *folder = getenv("SHMDS_SOURCE_DIR");

    snprintf(path, sizeof path, "%s/%s", folder != NULL ? folder : ".", name);
    return path;
}

void assert_status(shmds_status_t got, shmds_status_t wanted, const char *text, const char *call,
                   const char *file, int line)
{
    if (got != wanted || strstr(shmds_last_error(), text) == NULL)
        cr_assert_fail("%s:%d: %s gave %s \"%s\"; wanted %s \"%s\"", file, line, call,
                       shmds_status_name(got), got == SHMDS_OK ? "" : shmds_last_error(),
                       shmds_status_name(wanted), text);
}

pid_t child_start(int (*body)(void *), void *argument)
{
    pid_t child = fork();

    CHILD_CHECK(child >= 0);
    if (child > 0)
        return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    int result = body(argument);
    shmds_at_exit(result);
    _exit(result);
}

int child_wait(pid_t child)
{
    int status;

    if (waitpid(child, &status, 0) != child)
        return -1;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

void child_kill(pid_t child)
{
    kill(child, SIGKILL);
    child_wait(child);
}

void child_fail(const char *condition, const char *file, int line)
{
    dprintf(STDERR_FILENO, "%s:%d: failed: %s (last error: %s)\n", file, line, condition,
            shmds_last_error());
    _exit(1);
}

void *shared_alloc(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    CHILD_CHECK(memory != MAP_FAILED);
    return memory;
}

uint64_t next_random(uint64_t *state)
{
    uint64_t value = *state += 0x9e3779b97f4a7c15u; /* SplitMix64 */

    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9u;
    value = (value ^ value >> 27) * 0x94d049bb133111ebu;
    return value ^ value >> 31;
}

#ifdef __SANITIZE_THREAD__
/* Criterion's sandbox maps its arenas at 0x200000000000 + 16 MiB * rand_r(), and gives up because
 * ThreadSanitizer has reserved nearly all of that. These numbers lead into the stretch that it
 * leaves to the program, just below the executable. Nothing else here calls rand_r(). */
__attribute__((visibility("default"))) int rand_r(unsigned *seed)
{
    return (int)(((0x550000000000 - 0x200000000000) >> 24) + ++*seed % 4096);
}

/* A forked child would reuse the stack of Criterion's own thread, and so its id, which
 * ThreadSanitizer takes for a duplicate. A cached stack is not reused for a larger one. */
static void outgrow_inherited_stacks(void)
{
    pthread_attr_t attributes;
    size_t size;

    pthread_getattr_default_np(&attributes);
    pthread_attr_getstacksize(&attributes, &size);
    pthread_attr_setstacksize(&attributes, size + (2 << 20));
    pthread_setattr_default_np(&attributes);
    pthread_attr_destroy(&attributes);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, outgrow_inherited_stacks);
}
#endif
