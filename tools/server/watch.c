/* Finding out whether other hosts still need this one.
 *
 * Nobody is asked while this host is at work. After that one busy host is proof enough, so only
 * that witness is watched, and all are asked again when it falls quiet. All first readings come
 * before all second ones: if no count has moved, the hosts were idle at the same moment. */
#include "base/periodic.h"
#include "base/wait.h"
#include "remote/socket.h"
#include "server.h"

#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#define NOBODY        SIZE_MAX
#define PAUSE_SECONDS 0.06

typedef struct {
    server_t *server;
    smd_network_t *network;
    size_t count;
    size_t witness;
    smd_reading_t *first, *second;
    double *gone_until; /* a silent host is given up for a while, so that it costs one timeout */
} watch_t;

static void give_up_on(watch_t *watch, size_t host, bool for_ever)
{
    watch->gone_until[host] = for_ever ? INFINITY : smd_now() + 3 * watch->network->timeout;
    watch->first[host].is_alive = false;
}

/* Reads the hosts that are still in question: those marked alive in `first`. */
static bool take_readings(watch_t *watch)
{
    memcpy(watch->second, watch->first, watch->count * sizeof *watch->first);
    if (smd_vitals_read(watch->network, watch->second) != SHMDS_OK)
        return false;
    for (size_t host = 0; host < watch->count; host++) {
        bool has_ended = watch->second[host].vitals[SMD_ENDED] != 0;

        if (watch->first[host].is_alive && (!watch->second[host].is_alive || has_ended))
            give_up_on(watch, host, has_ended);
    }
    return true;
}

/* Settles the hosts that have beaten since their first reading, and returns how many have not.
 * Two beats, since the first may have looked at its host before the reading. */
static size_t compare_readings(watch_t *watch, smd_vital_t vital, bool is_late)
{
    size_t unsettled = 0;

    for (size_t host = 0; host < watch->count; host++) {
        const uint64_t *before = watch->first[host].vitals, *after = watch->second[host].vitals;

        if (!watch->first[host].is_alive)
            continue;
        if (after[vital] != before[vital])
            watch->witness = host;
        else if (after[SMD_BEATS] - before[SMD_BEATS] >= 2)
            watch->first[host].is_alive = false;
        else if (is_late)
            give_up_on(watch, host, false);
        else
            unsettled++;
    }
    return unsettled;
}

/* Asks one host, or with NOBODY all. A busy one becomes the witness. */
static bool are_quiet(watch_t *watch, smd_vital_t vital, size_t only)
{
    double now = smd_now(), waited = 0;

    for (size_t host = 0; host < watch->count; host++)
        watch->first[host].is_alive = host != watch->network->contacts.self &&
                                      (only == NOBODY || host == only) &&
                                      watch->gone_until[host] <= now;
    if (!take_readings(watch))
        return false;
    for (size_t host = 0; host < watch->count; host++)
        memcpy(watch->first[host].vitals, watch->second[host].vitals, sizeof watch->first->vitals);
    watch->witness = NOBODY;
    for (size_t unsettled = 1; unsettled > 0 && watch->witness == NOBODY;) {
        poll(NULL, 0, 2 * SMD_BEAT_MS);
        if (!take_readings(watch))
            return false;
        waited += smd_lap(&now);
        unsettled = compare_readings(watch, vital, waited > watch->network->timeout);
    }
    return watch->witness == NOBODY;
}

static bool are_all_quiet(watch_t *watch, smd_vital_t vital)
{
    return (watch->witness == NOBODY || are_quiet(watch, vital, watch->witness)) &&
           are_quiet(watch, vital, NOBODY);
}

static double tick(void *context)
{
    watch_t *watch = context;
    server_t *server = watch->server;
    uint64_t held_beats = server->vitals[SMD_HELD_BEATS];

    if (server->waiters > 0) {
        if (are_all_quiet(watch, SMD_WORKING_BEATS))
            server->dismissals++;
    } else if (!server->is_held && are_all_quiet(watch, SMD_HELD_BEATS)) {
        server->idle_at = held_beats + 1;
    }
    return PAUSE_SECONDS;
}

shmds_status_t start_watch(server_t *server)
{
    static watch_t watch;
    static smd_periodic_t thread;
    smd_network_t *network = server->network;
    size_t count = network->contacts.count;

    watch = (watch_t){.server = server,
                      .network = network,
                      .count = count,
                      .witness = NOBODY,
                      .first = calloc(count, sizeof *watch.first),
                      .second = calloc(count, sizeof *watch.second),
                      .gone_until = calloc(count, sizeof *watch.gone_until)};
    if (watch.first == NULL || watch.second == NULL || watch.gone_until == NULL)
        return smd_fail_memory("the server's watch");
    return smd_periodic_start(&thread, 0, tick, &watch);
}
