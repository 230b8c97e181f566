/* The block of peers in a shard's segment. */
#include "cluster/peers.h"

#include "base/checked.h"
#include "fuzz/target.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

static void keep_block(keep_fn keep, size_t hosts, size_t columns, smd_transport_t transport)
{
    char *records = calloc(hosts, smd_peer_record_size(columns));
    void *block;
    size_t size;

    MUST(records != NULL);
    for (size_t host = 0; host < hosts; host++) {
        smd_peer_record_t *record =
            (smd_peer_record_t *)(records + host * smd_peer_record_size(columns));

        record->rows = (shmds_range_t){host * 10, 10};
        record->contact = (smd_contact_t){.transport = transport, .region_size = 9000, .host = "h"};
        memcpy(record->contact.address, &(sa_family_t){AF_INET}, sizeof(sa_family_t));
        for (size_t i = 0; i < columns * SMD_PART_COUNT; i++)
            record->parts[i] = (smd_byte_range_t){8192 + 80 * i, 80};
    }
    MUST(smd_peers_encode(records, hosts, columns, hosts - 1, &block, &size) == SHMDS_OK);
    keep(block, size);
    free(block);
    free(records);
}

static void seed(keep_fn keep)
{
    keep_block(keep, 1, 0, SMD_UCX_TCP);
    keep_block(keep, 2, 2, SMD_TCP);
    keep_block(keep, 3, 1, SMD_RDMA);
}

/* Reads no address: nothing here connects. */
static void check_record(const smd_peers_t *peers, size_t host)
{
    const smd_peer_record_t *record = smd_peers_record(peers, host);

    MUST(strlen(record->contact.host) < sizeof record->contact.host);
    MUST(strlen(record->contact.device) < sizeof record->contact.device);
    for (size_t i = 0; i < peers->column_count * SMD_PART_COUNT; i++)
        MUST(smd_within(record->parts[i].offset, record->parts[i].size,
                        record->contact.region_size));
    if (record->rows.count == 0)
        return;
    MUST(smd_peers_owner(peers, record->rows.first) == host);
    MUST(smd_peers_owner(peers, record->rows.first + record->rows.count - 1) == host);
}

static bool run(const uint8_t *bytes, size_t size)
{
    smd_peers_t *peers = copy_of(bytes, size);
    bool is_valid = accepted(smd_peers_check(peers, size));

    MUST(!is_valid || (peers->self < peers->count && smd_peers_transport(peers) != NULL));
    for (size_t host = 0; is_valid && host < peers->count; host++)
        check_record(peers, host);
    free(peers);
    return is_valid;
}

const target_t peers_target = {"peers", seed, run};
