#include "base/locate.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/maps.h"
#include "helper-folders.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Sets `folder` if this is the mapping of this very code. The path comes from the kernel, since
 * dladdr() gives the main program's argv[0], and paths relative to an earlier working folder. */
static shmds_status_t note_own_folder(void *folder, const smd_mapping_t *mapping)
{
    uintptr_t here = (uintptr_t)note_own_folder;
    const char *slash = strrchr(mapping->name, '/');

    if (slash != NULL && mapping->start <= here && here < mapping->end)
        snprintf(folder, PATH_MAX, "%.*s", (int)(slash - mapping->name), mapping->name);
    return SHMDS_OK;
}

static bool is_in_build_tree(const char *folder)
{
    char tree[PATH_MAX];

    if (realpath(SMD_BUILD_FOLDER, tree) == NULL)
        return false;
    size_t length = strlen(tree);
    return strncmp(folder, tree, length) == 0 && (folder[length] == '/' || folder[length] == '\0');
}

/* A path that climbs out of our folder could lead into one that anybody can write, such as /tmp.
 * So the file must be from root, from this user, or from whoever supplied this code. */
static bool try_path(const char *base, const char *relative, const char *name, uid_t supplier,
                     char path[PATH_MAX])
{
    struct stat file;

    return base[0] != '\0' &&
           snprintf(path, PATH_MAX, "%s/%s/%s", base, relative, name) < PATH_MAX &&
           stat(path, &file) == 0 && S_ISREG(file.st_mode) &&
           (file.st_uid == 0 || file.st_uid == geteuid() || file.st_uid == supplier);
}

shmds_status_t smd_locate(const char *name, const char *build_folder, char path[PATH_MAX])
{
    static const char *const places[] = {".", "shmds", "../libexec/shmds", "../../libexec/shmds"};
    char own[PATH_MAX] = "";
    struct stat folder;

    smd_process_mappings(0, note_own_folder, own); /* on failure, only the install is tried */
    bool is_private = stat(own, &folder) == 0 && (folder.st_mode & S_IWOTH) == 0;
    uid_t supplier = is_private ? folder.st_uid : 0;

    if (is_in_build_tree(own) && try_path(SMD_BUILD_FOLDER, build_folder, name, supplier, path))
        return SHMDS_OK;
    for (size_t i = 0; i < SMD_COUNT(places); i++)
        if (try_path(own, places[i], name, supplier, path))
            return SHMDS_OK;
    if (stat(SMD_HELPER_FOLDER, &folder) == 0 &&
        try_path(SMD_HELPER_FOLDER, ".", name, folder.st_uid, path))
        return SHMDS_OK;
    return smd_fail(SHMDS_E_UNSUPPORTED,
                    "%s is neither in %s nor near the library in %s; install shmds completely",
                    name, SMD_HELPER_FOLDER, own);
}
