/* Loading the UCX module. Its ucx_defaults.c keeps UCX from changing the process. */
#include "base/error.h"
#include "base/locate.h"
#include "remote/ucx.h"

#include <dlfcn.h>
#include <pthread.h>

/* No fork handler is needed: a forked child never comes here. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const smd_ucx_table_t *table;

static shmds_status_t load(void)
{
    char path[PATH_MAX];

    SMD_TRY(smd_locate("shmds-ucx.so", "lib/remote/.libs", path));
    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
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
