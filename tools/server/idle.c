/* Finding out whether other hosts still need this one.
 *
 * No host is asked while this one is busy. After that, one other busy host is reason enough to
 * stay, so only that host is asked until it is idle. Then all are asked again. Every first sample
 * is taken before any second one. So if no counter has changed, there was a moment at which all
 * hosts were idle. */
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
    size_t busy_host;
    smd_activity_t *first, *second;
    double *skip_until; /* a silent host is skipped for a while, so that it costs one timeout */
} idle_check_t;

static void give_up_on(idle_check_t *check, size_t host, bool for_ever)
{
    check->skip_until[host] = for_ever ? INFINITY : smd_now() + 3 * check->network->timeout;
    check->first[host].is_alive = false;
}

/* Fills `second` for the hosts that are still undecided: those with `is_alive` set in `first`. */
static bool take_samples(idle_check_t *check)
{
    memcpy(check->second, check->first, check->count * sizeof *check->first);
    if (smd_activity_read(check->network, check->second) != SHMDS_OK)
        return false;
    for (size_t host = 0; host < check->count; host++) {
        bool has_ended = check->second[host].counters[SMD_ENDED] != 0;

        if (check->first[host].is_alive && (!check->second[host].is_alive || has_ended))
            give_up_on(check, host, has_ended);
    }
    return true;
}

/* Returns how many hosts are still undecided. A host is busy if the counter has changed, and idle
 * if it has not changed in two beats. One beat is not enough, since it may have checked its host
 * before our first sample. */
static size_t compare_samples(idle_check_t *check, smd_counter_t counter, bool is_late)
{
    size_t undecided = 0;

    for (size_t host = 0; host < check->count; host++) {
        const uint64_t *before = check->first[host].counters, *after = check->second[host].counters;

        if (!check->first[host].is_alive)
            continue;
        if (after[counter] != before[counter])
            check->busy_host = host;
        else if (after[SMD_BEATS] - before[SMD_BEATS] >= 2)
            check->first[host].is_alive = false;
        else if (is_late)
            give_up_on(check, host, false);
        else
            undecided++;
    }
    return undecided;
}

/* Asks the host `only`, or all hosts if that is NOBODY. Records a busy one in `busy_host`. */
static bool are_idle(idle_check_t *check, smd_counter_t counter, size_t only)
{
    double now = smd_now(), waited = 0;

    for (size_t host = 0; host < check->count; host++)
        check->first[host].is_alive = host != check->network->contacts.self &&
                                      (only == NOBODY || host == only) &&
                                      check->skip_until[host] <= now;
    if (!take_samples(check))
        return false;
    for (size_t host = 0; host < check->count; host++)
        memcpy(check->first[host].counters, check->second[host].counters,
               sizeof check->first->counters);
    check->busy_host = NOBODY;
    for (size_t undecided = 1; undecided > 0 && check->busy_host == NOBODY;) {
        poll(NULL, 0, 2 * SMD_BEAT_MS);
        if (!take_samples(check))
            return false;
        waited += smd_capped_elapsed(&now);
        undecided = compare_samples(check, counter, waited > check->network->timeout);
    }
    return check->busy_host == NOBODY;
}

static bool are_all_idle(idle_check_t *check, smd_counter_t counter)
{
    return (check->busy_host == NOBODY || are_idle(check, counter, check->busy_host)) &&
           are_idle(check, counter, NOBODY);
}

static double tick(void *context)
{
    idle_check_t *check = context;
    server_t *server = check->server;
    uint64_t held_beats = server->counters[SMD_HELD_BEATS];

    if (server->waiters > 0) {
        if (are_all_idle(check, SMD_WORKING_BEATS))
            server->times_finished++;
    } else if (!server->is_held && are_all_idle(check, SMD_HELD_BEATS)) {
        server->idle_at = held_beats + 1;
    }
    return PAUSE_SECONDS;
}

shmds_status_t start_idle_check(server_t *server)
{
    static idle_check_t check;
    static smd_periodic_t thread;
    smd_network_t *network = server->network;
    size_t count = network->contacts.count;

    check = (idle_check_t){.server = server,
                           .network = network,
                           .count = count,
                           .busy_host = NOBODY,
                           .first = calloc(count, sizeof *check.first),
                           .second = calloc(count, sizeof *check.second),
                           .skip_until = calloc(count, sizeof *check.skip_until)};
    if (check.first == NULL || check.second == NULL || check.skip_until == NULL)
        return smd_fail_memory("the server's idle check");
    return smd_periodic_start(&thread, 0, tick, &check);
}
