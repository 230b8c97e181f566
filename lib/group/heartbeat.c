#include "group/heartbeat.h"

#include "base/error.h"
#include "base/fork.h"
#include "base/periodic.h"
#include "group/files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/queue.h>

enum {
    BEATS_IN_TIMEOUT = 8,
    LONGEST_PERIOD = 60
};

struct smd_heartbeat {
    LIST_ENTRY(smd_heartbeat) siblings;
    const char *session;
    uint32_t rank;
    double period;
    uint64_t generation;
    uint64_t beats;
    smd_periodic_t thread;
};

static LIST_HEAD(, smd_heartbeat) heartbeats; /* under the fork lock */

typedef struct {
    char text[24];
} text_t;

static text_t name_of(uint32_t rank)
{
    text_t name;

    snprintf(name.text, sizeof name.text, SMD_HEARTBEAT_PREFIX "%u", rank);
    return name;
}

bool smd_heartbeat_create(const char *session, uint32_t rank)
{
    return smd_file_write(session, name_of(rank).text, O_CREAT | O_EXCL, "", 0);
}

void smd_heartbeat_remove(const char *session, uint32_t rank)
{
    smd_file_remove(session, name_of(rank).text);
    if (!smd_folder_has(session, SMD_HEARTBEAT_PREFIX))
        smd_folder_remove(session);
}

bool smd_heartbeat_read(const char *session, uint32_t rank, uint64_t *out)
{
    text_t count;

    if (!smd_file_read_text(session, name_of(rank).text, count.text, sizeof count.text))
        return false;
    *out = strtoull(count.text, NULL, 10) % UINT64_MAX + 1;
    return true;
}

/* Never creates the file, so that a beat cannot bring back what was cleaned up. A beat that fails
 * is silence, which the other ranks report if it lasts. */
static double beat(void *context)
{
    smd_heartbeat_t *heartbeat = context;
    text_t count;
    int length = snprintf(count.text, sizeof count.text, "%" PRIu64, ++heartbeat->beats);

    smd_file_write(heartbeat->session, name_of(heartbeat->rank).text, 0, count.text,
                   (size_t)length);
    return heartbeat->period;
}

shmds_status_t smd_heartbeat_start(const char *session, uint32_t rank, double timeout,
                                   smd_heartbeat_t **out)
{
    smd_heartbeat_t *heartbeat = malloc(sizeof *heartbeat);
    double period = timeout / BEATS_IN_TIMEOUT;

    if (heartbeat == NULL)
        return smd_fail_memory("a group");
    *heartbeat = (smd_heartbeat_t){.session = session,
                                   .rank = rank,
                                   .period = period < LONGEST_PERIOD ? period : LONGEST_PERIOD,
                                   .generation = smd_fork_generation()};
    shmds_status_t status =
        smd_periodic_start(&heartbeat->thread, heartbeat->period, beat, heartbeat);
    if (status != SHMDS_OK) {
        free(heartbeat);
        return status;
    }
    smd_fork_lock();
    LIST_INSERT_HEAD(&heartbeats, heartbeat, siblings);
    smd_fork_unlock();
    *out = heartbeat;
    return SHMDS_OK;
}

void smd_heartbeat_stop(smd_heartbeat_t *heartbeat)
{
    if (heartbeat == NULL)
        return;
    smd_fork_lock();
    LIST_REMOVE(heartbeat, siblings);
    smd_fork_unlock();
    smd_periodic_stop(&heartbeat->thread);
    free(heartbeat);
}

/* A program need not release its groups to leave the folder clean. */
__attribute__((destructor)) void smd_groups_leave(void)
{
    smd_fork_lock();
    for (smd_heartbeat_t *heartbeat = LIST_FIRST(&heartbeats); heartbeat != NULL;
         heartbeat = LIST_NEXT(heartbeat, siblings))
        if (heartbeat->generation == smd_fork_generation())
            smd_heartbeat_remove(heartbeat->session, heartbeat->rank);
    smd_fork_unlock();
}
