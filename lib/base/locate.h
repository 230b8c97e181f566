/* Finding the files that come with the library: the server and the modules. */
#ifndef SMD_BASE_LOCATE_H
#define SMD_BASE_LOCATE_H

#include <limits.h>
#include <shmds.h>

/* Looks relative to the file that holds this code, so that a tree can be moved, and then where
 * `make install` puts it. `build_folder` is the file's folder within the build tree. */
shmds_status_t smd_locate(const char *name, const char *build_folder, char path[PATH_MAX]);

#endif
