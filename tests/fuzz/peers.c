/* The block of peers in a shard's segment. */
#include "cluster/peers.h"

#include "base/checked.h"
#include "cluster/serve.h"
#include "fuzz/target.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

static void keep_block(keep_fn keep, size_t hosts, size_t columns, smd_transport_t transport)
{
    char *cards = calloc(hosts, smd_card_size(columns));
    void *block;
    size_t size;

    MUST(cards != NULL);
    for (size_t host = 0; host < hosts; host++) {
        smd_card_t *card = (smd_card_t *)(cards + host * smd_card_size(columns));

        card->rows = (shmds_range_t){host * 10, 10};
        card->contact = (smd_contact_t){.transport = transport, .window_size = 9000, .host = "h"};
        memcpy(card->contact.address, &(sa_family_t){AF_INET}, sizeof(sa_family_t));
        for (size_t i = 0; i < columns * SMD_PART_COUNT; i++)
            card->parts[i] = (smd_extent_t){8192 + 80 * i, 80};
    }
    MUST(smd_peers_encode(cards, hosts, columns, hosts - 1, &block, &size) == SHMDS_OK);
    keep(block, size);
    free(block);
    free(cards);
}

static void seed(keep_fn keep)
{
    keep_block(keep, 1, 0, SMD_UCX_TCP);
    keep_block(keep, 2, 2, SMD_TCP);
    keep_block(keep, 3, 1, SMD_RDMA);
}

/* Reads no address: nothing here connects. */
static void check_card(const smd_peers_t *peers, size_t host)
{
    const smd_card_t *card = smd_peers_card(peers, host);

    MUST(strlen(card->contact.host) < sizeof card->contact.host);
    MUST(strlen(card->contact.device) < sizeof card->contact.device);
    for (size_t i = 0; i < peers->column_count * SMD_PART_COUNT; i++)
        MUST(smd_within(card->parts[i].offset, card->parts[i].size, card->contact.window_size));
    if (card->rows.count == 0)
        return;
    MUST(smd_peers_owner(peers, card->rows.first) == host);
    MUST(smd_peers_owner(peers, card->rows.first + card->rows.count - 1) == host);
}

static bool run(const uint8_t *bytes, size_t size)
{
    smd_peers_t *peers = copy_of(bytes, size);
    bool is_valid = accepted(smd_peers_check(peers, size));

    MUST(!is_valid || (peers->self < peers->count && smd_peers_transport(peers) != NULL));
    for (size_t host = 0; is_valid && host < peers->count; host++)
        check_card(peers, host);
    free(peers);
    return is_valid;
}

const target_t peers_target = {"peers", seed, run};
