#include "base/memory.h"

#include "base/checked.h"
#include "base/system.h"

#include <limits.h>
#include <shmds.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *filesystem;
    const char *controller; /* as /proc/self/cgroup lists it */
    const char *usage;
    const char *limits[2];
    const char *reclaimable[3]; /* in memory.stat; shared memory is not among them */
} hierarchy_t;

/* Past memory.high nothing is killed, but a process whose pages cannot be reclaimed crawls. */
static const hierarchy_t hierarchies[] = {
    {"cgroup",
     "memory",
     "memory.usage_in_bytes",
     {"memory.limit_in_bytes"},
     {"total_active_file", "total_inactive_file"}},
    {"cgroup2",
     "",
     "memory.current",
     {"memory.max", "memory.high"},
     {"active_file", "inactive_file", "slab_reclaimable"}},
};

static bool lists(const char *list, const char *word)
{
    size_t length = strlen(word);

    for (;; list++) {
        if (strncmp(list, word, length) == 0 && (list[length] == ',' || list[length] == '\0'))
            return true;
        if ((list = strchr(list, ',')) == NULL)
            return false;
    }
}

/* This process's cgroup, from lines of "id:controllers:path". */
static bool find_cgroup(const hierarchy_t *hierarchy, char *path, size_t size)
{
    char text[8192], *rest = text;

    if (!smd_read_text(text, sizeof text, SMD_OWN_PROC "cgroup"))
        return false;
    for (char *line; (line = strsep(&rest, "\n")) != NULL;) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line != NULL && lists(controllers, hierarchy->controller))
            return (size_t)snprintf(path, size, "%s", line) < size;
    }
    return false;
}

/* mountinfo writes a space, tab, newline or backslash in a path as three octal digits: \040. */
static void unescape(char *path)
{
    char *to = path;

    for (const char *from = path; *from != '\0'; to++) {
        if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
            *to = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
            from += 4;
        } else {
            *to = *from++;
        }
    }
    *to = '\0';
}

/* If this line of mountinfo shows `cgroup`, gives its folder and returns the length of the mount
 * point. A container often mounts only a subtree, which starts at `root`. */
static size_t match_mount(char *line, const hierarchy_t *hierarchy, const char *cgroup,
                          char *folder)
{
    char *tail = strstr(line, " - ");

    if (tail == NULL)
        return 0;
    tail += 3;
    const char *filesystem = strsep(&tail, " ");
    strsep(&tail, " ");
    const char *options = strsep(&tail, "\n");
    if (options == NULL || strcmp(filesystem, hierarchy->filesystem) != 0 ||
        (*hierarchy->controller != '\0' && !lists(options, hierarchy->controller)))
        return 0;
    for (int field = 0; field < 3; field++)
        strsep(&line, " ");
    char *root = strsep(&line, " "), *point = strsep(&line, " ");
    if (point == NULL)
        return 0;
    unescape(root);
    unescape(point);
    size_t skip = strcmp(root, "/") == 0 ? 0 : strlen(root);
    if (strncmp(cgroup, root, skip) != 0 || (cgroup[skip] != '/' && cgroup[skip] != '\0') ||
        snprintf(folder, PATH_MAX, "%s%s", point, cgroup + skip) >= PATH_MAX)
        return 0;
    return strlen(point);
}

static size_t find_folder(const hierarchy_t *hierarchy, char *folder)
{
    char cgroup[PATH_MAX], *line = NULL;
    size_t capacity = 0, top = 0;

    if (!find_cgroup(hierarchy, cgroup, sizeof cgroup))
        return 0;
    FILE *mounts = fopen(SMD_OWN_PROC "mountinfo", "re");
    if (mounts == NULL)
        return 0;
    while (top == 0 && getline(&line, &capacity, mounts) > 0)
        top = match_mount(line, hierarchy, cgroup, folder);
    free(line);
    fclose(mounts);
    return top;
}

static bool read_number(const char *folder, const char *file, uint64_t *out)
{
    char text[32], *end;

    if (!smd_read_text(text, sizeof text, "%s/%s", folder, file))
        return false;
    *out = strtoull(text, &end, 10);
    return end != text;
}

static void tighten(smd_room_t *room, const hierarchy_t *hierarchy, const char *folder)
{
    const uint64_t no_limit = (uint64_t)1 << 62; /* version 1 has a huge number for "max" */
    uint64_t limit = no_limit, used, number;
    char text[8192];

    for (size_t i = 0; i < SMD_COUNT(hierarchy->limits) && hierarchy->limits[i] != NULL; i++)
        if (read_number(folder, hierarchy->limits[i], &number))
            limit = smd_min(limit, number);
    if (limit == no_limit || !read_number(folder, hierarchy->usage, &used))
        return;
    bool has_stat = smd_read_text(text, sizeof text, "%s/memory.stat", folder);
    for (size_t i = 0; has_stat && i < SMD_COUNT(hierarchy->reclaimable); i++)
        if (hierarchy->reclaimable[i] != NULL &&
            smd_text_field(text, hierarchy->reclaimable[i], &number))
            used -= smd_min(used, number);
    uint64_t left = limit - smd_min(limit, used);
    if (left < room->room)
        *room = (smd_room_t){.limit = limit, .room = left};
}

smd_room_t smd_cgroup_room(void)
{
    smd_room_t room = {SMD_UNLIMITED, SMD_UNLIMITED};
    char folder[PATH_MAX];

    for (size_t i = 0; i < SMD_COUNT(hierarchies); i++) {
        size_t top = find_folder(&hierarchies[i], folder);
        if (top == 0)
            continue;
        tighten(&room, &hierarchies[i], folder);
        for (char *slash; (slash = strrchr(folder + top, '/')) != NULL;) {
            *slash = '\0';
            tighten(&room, &hierarchies[i], folder);
        }
        break; /* the memory controller is in one hierarchy only */
    }
    return room;
}

smd_room_t smd_host_room(void)
{
    smd_room_t room = {SMD_UNLIMITED, SMD_UNLIMITED};
    char text[512];

    if (smd_read_text(text, sizeof text, "/proc/meminfo")) {
        smd_text_field(text, "MemTotal:", &room.limit);
        smd_text_field(text, "MemAvailable:", &room.room);
    }
    return room;
}

uint64_t shmds_memory_available(void)
{
    return smd_min(smd_cgroup_room().room, smd_host_room().room);
}
