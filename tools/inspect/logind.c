#include "logind.h"

#include "base/system.h"
#include "segment/name.h"

#include <glob.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    LAST_SYSTEM_USER = 999
};

/* True if the file sets RemoveIPC. In the main file, a commented line shows the default. */
static bool read_setting(const char *path, bool is_main, bool *removes)
{
    FILE *file = fopen(path, "re");
    char line[256], value[8];
    bool is_set = false;

    if (file == NULL)
        return false;
    while (fgets(line, sizeof line, file) != NULL) {
        bool sets = sscanf(line, " RemoveIPC = %7s", value) == 1;

        if (sets || (is_main && !is_set && sscanf(line, "#RemoveIPC=%7s", value) == 1))
            *removes = strchr("yYtT1", value[0]) != NULL || strcasecmp(value, "on") == 0;
        is_set |= sets;
    }
    fclose(file);
    return is_set;
}

/* Among the drop-in files that set it, the last by name wins. For equal names, /etc wins. */
static bool is_configured_to_remove(void)
{
    const char *decider = "";
    bool removes = true;
    glob_t files = {0};

    read_setting(access("/etc/systemd/logind.conf", F_OK) == 0 ? "/etc/systemd/logind.conf"
                                                               : "/usr/lib/systemd/logind.conf",
                 true, &removes);
    glob("{/usr/lib,/usr/local/lib,/run,/etc}/systemd/logind.conf.d/*.conf", GLOB_BRACE, NULL,
         &files);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        const char *name = basename(files.gl_pathv[i]);

        if (strcmp(name, decider) >= 0 && read_setting(files.gl_pathv[i], false, &removes))
            decider = name;
    }
    globfree(&files);
    return removes;
}

const char *logind_why_segments_stay(void)
{
    const struct passwd *user = getpwuid(geteuid());
    char folder[SMD_FOLDER_SIZE], empty[1];

    if (access("/run/systemd/system", F_OK) != 0)
        return "systemd is not running";
    if (!is_configured_to_remove())
        return "it is off";
    if (smd_name_folder(folder) == SHMDS_OK && strncmp(folder, "/dev/shm", 8) != 0)
        return "SHMDS_DIR is outside /dev/shm";
    if (geteuid() <= LAST_SYSTEM_USER)
        return "it spares root and system users";
    if (user != NULL &&
        smd_read_text(empty, sizeof empty, "/var/lib/systemd/linger/%s", user->pw_name))
        return "lingering is enabled for you";
    return NULL;
}
