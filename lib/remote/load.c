/* Loading the UCX module without letting UCX take over the process. */
#include "base/checked.h"
#include "base/error.h"
#include "remote/locate.h"
#include "remote/ucx.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* UCX reads these in its constructors, and only from the environment. They make no difference if
 * the program has loaded UCX already. */
static char *const quiet_settings[] = {
    "UCX_HANDLE_ERRORS=none", "UCX_ERROR_SIGNALS=",      "UCX_DEBUG_SIGNO=0",
    "UCX_MEM_EVENTS=n",       "UCX_MEM_MALLOC_HOOKS=n",  "UCX_MEM_MALLOC_RELOC=n",
    "UCX_MEMTYPE_CACHE=n",    "UCX_VFS_ENABLE=n",        "UCX_MEM_MMAP_HOOK_MODE=none",
    "UCX_LOG_LEVEL=fatal",    "UCX_MEM_LOG_LEVEL=fatal", "UCX_WARN_UNUSED_ENV_VARS=n",
};

/* No fork handler is needed: a forked child never comes here. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const smd_ucx_table_t *table;
static char **quiet_environment; /* kept, since another thread may still be reading it */

static bool is_set(const char *setting)
{
    size_t length = strcspn(setting, "=") + 1;

    for (char **each = environ; each != NULL && *each != NULL; each++)
        if (strncmp(*each, setting, length) == 0)
            return true;
    return false;
}

/* The program's variables, and ours for those that the user has not set. */
static char **make_environment(void)
{
    size_t count = 0;

    while (environ != NULL && environ[count] != NULL)
        count++;
    char **copy = calloc(count + SMD_COUNT(quiet_settings) + 1, sizeof *copy);
    if (copy == NULL)
        return NULL;
    for (size_t i = 0; i < count; i++)
        copy[i] = environ[i];
    for (size_t i = 0; i < SMD_COUNT(quiet_settings); i++)
        if (!is_set(quiet_settings[i]))
            copy[count++] = quiet_settings[i];
    return copy;
}

/* Swaps the whole array, because setenv() would free it under another thread's getenv(). */
static void *open_quietly(const char *path)
{
    char **original = environ;

    environ = quiet_environment;
    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (environ == quiet_environment)
        environ = original;
    return module;
}

static shmds_status_t load(void)
{
    char path[PATH_MAX];

    SMD_TRY(smd_locate("shmds-ucx.so", "lib/remote/.libs", path));
    free(quiet_environment); /* of an attempt that failed */
    quiet_environment = make_environment();
    if (quiet_environment == NULL)
        return smd_fail_memory("loading UCX");
    void *module = open_quietly(path);
    if (module != NULL)
        table = dlsym(module, SMD_UCX_TABLE);
    if (table == NULL)
        return smd_fail(
            SHMDS_E_UNSUPPORTED,
            "cannot load UCX: %s; install UCX 1.13 or later, or set SHMDS_TRANSPORT=tcp",
            dlerror());
    return SHMDS_OK;
}

shmds_status_t smd_ucx_load(const smd_ucx_table_t **out)
{
    SMD_TRY(smd_ucx_check_built());
    pthread_mutex_lock(&lock);
    shmds_status_t status = table != NULL ? SHMDS_OK : load();
    *out = table;
    pthread_mutex_unlock(&lock);
    return status;
}
