/* Loading the HDF5 module, and taking turns in it. */
#include "base/error.h"
#include "base/fork.h"
#include "base/locate.h"
#include "config.h"
#include "source/hdf5_table.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <pthread.h>
#include <string.h>

#define OTHERWISE "or read it with h5py and use shmds.create()"

#ifndef HAVE_HDF5
#define HAVE_HDF5 0
#endif

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* held only while forks are blocked */
static const smd_hdf5_table_t *_Atomic table;

shmds_status_t smd_hdf5_load(void)
{
    char path[PATH_MAX];

    if (table != NULL)
        return SHMDS_OK;
    if (!HAVE_HDF5)
        return smd_fail(SHMDS_E_UNSUPPORTED,
                        "it is HDF5, but shmds was built without libhdf5; install that (Debian: "
                        "libhdf5-dev) and build shmds again, " OTHERWISE);
    if (smd_locate("shmds-hdf5.so", "lib/source/.libs", path) != SHMDS_OK)
        return smd_fail(SHMDS_E_UNSUPPORTED, "it is HDF5, but %s, " OTHERWISE, shmds_last_error());

    /* A child must not inherit a half-loaded library. But before glibc 2.36, a fork that waits for
     * us holds the lock that a library needs to register its own fork handlers. */
    bool block = strverscmp(gnu_get_libc_version(), "2.36") >= 0;
    if (block)
        smd_fork_block();
    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    const smd_hdf5_table_t *found = module != NULL ? dlsym(module, SMD_HDF5_TABLE) : NULL;
    if (block)
        smd_fork_unblock();
    if (found == NULL)
        return smd_fail(SHMDS_E_UNSUPPORTED,
                        "it is HDF5, but libhdf5 cannot be loaded: %s; install it, " OTHERWISE,
                        dlerror());
    table = found;
    return SHMDS_OK;
}

static void report(const char *message)
{
    smd_set_error("%s", message);
}

const smd_hdf5_table_t *smd_hdf5_lock(void)
{
    const smd_hdf5_table_t *module = table;

    smd_fork_block();
    pthread_mutex_lock(&lock);
    module->enter(report);
    return module;
}

void smd_hdf5_unlock(void)
{
    const smd_hdf5_table_t *module = table;

    module->leave();
    pthread_mutex_unlock(&lock);
    smd_fork_unblock();
}
