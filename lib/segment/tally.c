#include "segment/tally.h"

#include "base/checked.h"
#include "base/fork.h"

static smd_tally_t *tallies;
static uint64_t last_serial;

static uint64_t reserved_bytes(const smd_segment_t *segment)
{
    return segment->directory->data_end - segment->directory->data_offset;
}

void smd_tally_begin(smd_tally_t *tally)
{
    smd_fork_lock();
    tally->first_serial = last_serial + 1;
    tally->next = tallies;
    tallies = tally;
    smd_fork_unlock();
}

void smd_tally_end(smd_tally_t *tally)
{
    smd_tally_t **link = &tallies;

    smd_fork_lock();
    while (*link != NULL && *link != tally)
        link = &(*link)->next;
    if (*link != NULL)
        *link = tally->next;
    smd_fork_unlock();
}

void smd_tallies_add(smd_segment_t *segment)
{
    segment->serial = ++last_serial;
    for (smd_tally_t *tally = tallies; tally != NULL; tally = tally->next) {
        tally->count++;
        tally->bytes += reserved_bytes(segment);
        tally->peak_bytes = smd_max(tally->peak_bytes, tally->bytes);
    }
}

void smd_tallies_remove(const smd_segment_t *segment)
{
    for (smd_tally_t *tally = tallies; tally != NULL; tally = tally->next)
        if (segment->serial >= tally->first_serial)
            tally->bytes -= reserved_bytes(segment);
}
