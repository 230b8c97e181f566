#include "remote/locate.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/system.h"
#include "remote-folders.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* From the kernel, since dladdr() gives the main program's argv[0], and paths that may be relative
 * to an earlier working directory. Leaves `folder` alone if it cannot tell. */
static void find_own_folder(char folder[PATH_MAX])
{
    uintptr_t here = (uintptr_t)find_own_folder;
    FILE *maps = fopen(SMD_OWN_PROC "maps", "re");
    char *line = NULL, *rest;
    size_t capacity = 0;

    if (maps == NULL)
        return;
    while (getline(&line, &capacity, maps) > 0) {
        const char *path = strchr(line, '/');

        if (path != NULL && strtoumax(line, &rest, 16) <= here &&
            here < strtoumax(rest + 1, NULL, 16)) {
            snprintf(folder, PATH_MAX, "%.*s", (int)(strrchr(path, '/') - path), path);
            break;
        }
    }
    free(line);
    fclose(maps);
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

    find_own_folder(own);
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
