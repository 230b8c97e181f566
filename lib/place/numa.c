#include "place/numa.h"

#include "base/system.h"

#include <dirent.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#define NODE_FOLDER "%s/sys/devices/system/node/"

enum {
    TEXT_SIZE = 8192,
    MAX_PASSES = 10,
    UNREACHABLE = 255 /* the greatest distance that firmware can state */
};

const char *smd_system_root = "";

smd_set_t smd_numa_nodes(const char *list)
{
    char text[TEXT_SIZE];
    bool known = smd_read_text(text, sizeof text, NODE_FOLDER "%s", smd_system_root, list);

    return smd_set_parse(known ? text : "0");
}

static smd_set_t node_cpus(uint32_t node)
{
    char text[TEXT_SIZE];
    bool known =
        smd_read_text(text, sizeof text, NODE_FOLDER "node%u/cpulist", smd_system_root, node);

    return smd_set_parse(known ? text : "");
}

smd_set_t smd_numa_usable(void)
{
    static const char key[] = "\nMems_allowed_list:\t";
    char text[2 * TEXT_SIZE];
    smd_set_t nodes = smd_numa_nodes("has_memory");

    if (smd_set_count(&nodes) == 0)
        smd_set_add(&nodes, 0);
    if (smd_set_count(&nodes) == 1 ||
        !smd_read_text(text, sizeof text, "%s/proc/thread-self/status", smd_system_root))
        return nodes;
    const char *line = strstr(text, key);
    smd_set_t allowed = smd_set_parse(line != NULL ? line + strlen(key) : "");
    smd_set_narrow(&nodes, &allowed);
    return nodes;
}

/* Lines read "Node 0 MemFree:   123 kB". */
static uint64_t meminfo_bytes(const char *text, const char *key)
{
    const char *at = strstr(text, key);

    return at != NULL ? strtoull(at + strlen(key), NULL, 10) * 1024 : 0;
}

uint64_t smd_numa_room(uint32_t node)
{
    char text[TEXT_SIZE];

    if (!smd_read_text(text, sizeof text, NODE_FOLDER "node%u/meminfo", smd_system_root, node))
        return UINT64_MAX;
    return meminfo_bytes(text, " MemFree:") + meminfo_bytes(text, " Active(file):") +
           meminfo_bytes(text, " Inactive(file):") + meminfo_bytes(text, " SReclaimable:");
}

/* The file has one number for each online NUMA node, whose numbers may have gaps. */
static void read_distances(uint32_t from, const smd_set_t *online, uint8_t out[SMD_SET_SIZE])
{
    char text[TEXT_SIZE], *at = text;

    memset(out, UNREACHABLE, SMD_SET_SIZE);
    out[from] = 0;
    if (!smd_read_text(text, sizeof text, NODE_FOLDER "node%u/distance", smd_system_root, from))
        return;
    SMD_SET_EACH (to, online)
        out[to] = (uint8_t)strtoul(at, &at, 10);
}

uint32_t smd_numa_nearest(const uint32_t *nodes, uint32_t count, const smd_set_t *cpus)
{
    uint64_t costs[SMD_MAX_NUMA_NODES] = {0};
    uint8_t distances[SMD_SET_SIZE];
    smd_set_t online = smd_numa_nodes("online");
    uint32_t running = (uint32_t)sched_getcpu(), best = 0;

    count = count < SMD_MAX_NUMA_NODES ? count : SMD_MAX_NUMA_NODES;
    SMD_SET_EACH (from, &online) {
        smd_set_t here = node_cpus(from);
        /* The running CPU weighs so little that it only breaks ties. */
        uint64_t weight = (uint64_t)smd_set_count_common(&here, cpus) * (UNREACHABLE + 1) +
                          smd_set_has(&here, running);
        if (weight == 0)
            continue;
        read_distances(from, &online, distances);
        for (uint32_t i = 0; i < count; i++)
            costs[i] += weight * (nodes[i] < SMD_SET_SIZE ? distances[nodes[i]] : UNREACHABLE);
    }
    for (uint32_t i = 1; i < count; i++)
        if (costs[i] < costs[best])
            best = i;
    return best;
}

smd_set_t smd_cpus_allowed(void)
{
    smd_set_t cpus = {0};

    sched_getaffinity(0, sizeof cpus.words, (cpu_set_t *)cpus.words);
    return cpus;
}

smd_set_t smd_cpus_near(uint32_t node)
{
    smd_set_t cpus = smd_cpus_allowed();

    if (node != UINT32_MAX) {
        smd_set_t near = node_cpus(node);
        smd_set_narrow(&cpus, &near);
    }
    return cpus;
}

bool smd_cpus_confine(int thread, const smd_set_t *cpus)
{
    return sched_setaffinity(thread, sizeof cpus->words, (const cpu_set_t *)cpus->words) == 0;
}

/* A thread that is pinned inside `cpus` already stays where it is. Returns whether it moved. */
static bool move_thread(int thread, const smd_set_t *cpus)
{
    smd_set_t now = {0};

    return sched_getaffinity(thread, sizeof now.words, (cpu_set_t *)now.words) == 0 &&
           smd_set_count_common(&now, cpus) < smd_set_count(&now) && smd_cpus_confine(thread, cpus);
}

shmds_status_t smd_cpus_confine_process(const smd_set_t *cpus)
{
    DIR *threads = opendir("/proc/self/task");
    bool moved = true;

    if (threads == NULL)
        return smd_fail_errno("cannot list this process's threads in /proc/self/task");
    if (!smd_cpus_confine(0, cpus)) {
        shmds_status_t status = smd_fail_errno("cannot bind to CPUs %s", smd_set_text(cpus).text);
        closedir(threads);
        return status;
    }
    /* A thread that has not moved yet may start another, so go round until none moves. */
    for (int pass = 0; moved && pass < MAX_PASSES; pass++) {
        moved = false;
        rewinddir(threads);
        for (const struct dirent *entry; (entry = readdir(threads)) != NULL;)
            moved |= move_thread((int)strtol(entry->d_name, NULL, 10), cpus);
    }
    closedir(threads);
    return SHMDS_OK;
}
