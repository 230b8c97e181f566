#include "cluster/activity.h"

#include "base/error.h"
#include "remote/transfer.h"

#include <stdlib.h>

static const smd_span_t counters_span = {0, SMD_COUNTER_COUNT * sizeof(uint64_t)};

static shmds_status_t ask(smd_network_t *network, smd_activity_t *samples,
                          smd_peer_read_t *peer_reads, struct iovec *targets)
{
    size_t count = 0;

    for (size_t host = 0; host < network->contacts.count; host++) {
        targets[host] = (struct iovec){samples[host].counters, counters_span.size};
        if (samples[host].is_alive)
            peer_reads[count++] = (smd_peer_read_t){.host = host,
                                                    .spans = &counters_span,
                                                    .span_count = 1,
                                                    .size = counters_span.size,
                                                    .targets = {&targets[host], 1}};
    }
    SMD_TRY(smd_transfer_try(network, peer_reads, count));
    for (size_t i = 0; i < count; i++)
        samples[peer_reads[i].host].is_alive = peer_reads[i].size == 0;
    return SHMDS_OK;
}

shmds_status_t smd_activity_read(smd_network_t *network, smd_activity_t *samples)
{
    smd_peer_read_t *peer_reads = calloc(network->contacts.count, sizeof *peer_reads);
    struct iovec *targets = calloc(network->contacts.count, sizeof *targets);
    shmds_status_t status = peer_reads != NULL && targets != NULL
                                ? ask(network, samples, peer_reads, targets)
                                : smd_fail_memory("asking the peers");

    free(targets);
    free(peer_reads);
    return status;
}

static shmds_status_t probe(smd_network_t *network, bool *alive)
{
    size_t count = network->contacts.count;
    smd_activity_t *samples = calloc(count, sizeof *samples);

    if (samples == NULL)
        return smd_fail_memory("asking the peers");
    for (size_t host = 0; host < count; host++)
        samples[host].is_alive = true;
    shmds_status_t status = smd_activity_read(network, samples);
    for (size_t host = 0; status == SHMDS_OK && host < count; host++)
        alive[host] = samples[host].is_alive && samples[host].counters[SMD_ENDED] == 0;
    free(samples);
    return status;
}

shmds_status_t smd_peers_probe(const smd_peers_t *peers, double seconds, bool *alive)
{
    smd_network_t *network;

    SMD_TRY(smd_peers_network(peers, &network));
    network->timeout = seconds;
    network->is_relayed = network->contacts.first->transport != SMD_TCP;
    shmds_status_t status = probe(network, alive);
    smd_network_close(network);
    return status;
}
