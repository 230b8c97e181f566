#include "group/pulse.h"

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

struct smd_pulse {
    LIST_ENTRY(smd_pulse) siblings;
    const char *session;
    uint32_t rank;
    double period;
    uint64_t generation;
    uint64_t beats;
    smd_periodic_t thread;
};

static LIST_HEAD(, smd_pulse) pulses; /* under the fork lock */

typedef struct {
    char text[24];
} word_t;

static word_t name_of(uint32_t rank)
{
    word_t name;

    snprintf(name.text, sizeof name.text, SMD_PULSE_PREFIX "%u", rank);
    return name;
}

bool smd_pulse_create(const char *session, uint32_t rank)
{
    return smd_file_write(session, name_of(rank).text, O_CREAT | O_EXCL, "", 0);
}

void smd_pulse_remove(const char *session, uint32_t rank)
{
    smd_file_remove(session, name_of(rank).text);
    if (!smd_folder_has(session, SMD_PULSE_PREFIX))
        smd_folder_remove(session);
}

bool smd_pulse_read(const char *session, uint32_t rank, uint64_t *out)
{
    word_t count;

    if (!smd_file_read_text(session, name_of(rank).text, count.text, sizeof count.text))
        return false;
    *out = strtoull(count.text, NULL, 10) % UINT64_MAX + 1;
    return true;
}

/* Never creates the file, so that a beat cannot bring back what was cleaned up. A beat that fails
 * is silence, which the other ranks report if it lasts. */
static double beat(void *context)
{
    smd_pulse_t *pulse = context;
    word_t word;
    int length = snprintf(word.text, sizeof word.text, "%" PRIu64, ++pulse->beats);

    smd_file_write(pulse->session, name_of(pulse->rank).text, 0, word.text, (size_t)length);
    return pulse->period;
}

shmds_status_t smd_pulse_start(const char *session, uint32_t rank, double timeout,
                               smd_pulse_t **out)
{
    smd_pulse_t *pulse = malloc(sizeof *pulse);
    double period = timeout / BEATS_IN_TIMEOUT;

    if (pulse == NULL)
        return smd_fail_memory("a group");
    *pulse = (smd_pulse_t){.session = session,
                           .rank = rank,
                           .period = period < LONGEST_PERIOD ? period : LONGEST_PERIOD,
                           .generation = smd_fork_generation()};
    shmds_status_t status = smd_periodic_start(&pulse->thread, pulse->period, beat, pulse);
    if (status != SHMDS_OK) {
        free(pulse);
        return status;
    }
    smd_fork_lock();
    LIST_INSERT_HEAD(&pulses, pulse, siblings);
    smd_fork_unlock();
    *out = pulse;
    return SHMDS_OK;
}

void smd_pulse_stop(smd_pulse_t *pulse)
{
    if (pulse == NULL)
        return;
    smd_fork_lock();
    LIST_REMOVE(pulse, siblings);
    smd_fork_unlock();
    smd_periodic_stop(&pulse->thread);
    free(pulse);
}

/* A program need not release its groups to leave the folder clean. */
__attribute__((destructor)) void smd_groups_leave(void)
{
    smd_fork_lock();
    for (smd_pulse_t *pulse = LIST_FIRST(&pulses); pulse != NULL;
         pulse = LIST_NEXT(pulse, siblings))
        if (pulse->generation == smd_fork_generation())
            smd_pulse_remove(pulse->session, pulse->rank);
    smd_fork_unlock();
}
