#include "remote/network.h"

#include "base/fork.h"
#include "base/system.h"
#include "base/timeout.h"
#include "remote/socket.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FORKED_WITHOUT_EXEC 0x40 /* PF_FORKNOEXEC, among the flags in /proc/PID/stat */

/* UCX does not survive a fork, even with a fresh context. The parent may have used it through MPI,
 * and may have forked before this library was loaded, so the kernel is asked too. */
static bool was_forked(void)
{
    char text[512];

    if (smd_fork_generation() != 0)
        return true;
    const char *field =
        smd_read_text(text, sizeof text, "/proc/self/stat") ? strrchr(text, ')') : NULL;
    for (int spaces = 0; spaces < 7 && field != NULL; spaces++)
        field = strchr(field + 1, ' ');
    return field != NULL && (strtoul(field, NULL, 10) & FORKED_WITHOUT_EXEC) != 0;
}

const smd_contact_t *smd_network_contact(const smd_network_t *network, size_t host)
{
    return (const void *)((const char *)network->contacts.first + host * network->contacts.stride);
}

static bool is_tcp(const smd_network_t *network)
{
    return network->contacts.first->transport == SMD_TCP;
}

shmds_status_t smd_network_open(const smd_contacts_t *contacts, smd_network_t **out)
{
    double timeout;

    SMD_TRY(smd_timeout(&timeout));
    smd_network_t *network = calloc(1, sizeof *network + contacts->count * sizeof *network->hosts);
    if (network == NULL)
        return smd_fail_memory("the connections to other hosts");
    network->contacts = *contacts;
    network->timeout = timeout;
    network->is_relayed = !is_tcp(network) && was_forked();
    network->generation = smd_fork_generation();
    pthread_mutex_init(&network->worker_lock, NULL);
    *out = network;
    return SHMDS_OK;
}

/* The parent's UCX objects are left as they are: even freeing them could hang. */
static void forget_parent(smd_network_t *network)
{
    for (size_t host = 0; host < network->contacts.count; host++) {
        smd_connections_t *connections = &network->hosts[host];

        while (connections->idle_count > 0)
            close(connections->idle[--connections->idle_count]);
    }
    network->is_relayed = !is_tcp(network);
    network->generation = smd_fork_generation();
}

void smd_network_enter(smd_network_t *network)
{
    smd_fork_lock();
    if (network->generation != smd_fork_generation())
        forget_parent(network);
    smd_fork_unlock();
}

bool smd_network_uses_gets(const smd_network_t *network)
{
    return !is_tcp(network) && !network->is_relayed;
}

void smd_network_close(smd_network_t *network)
{
    if (network == NULL)
        return;
    smd_network_enter(network);
    smd_ucx_worker_t *worker = smd_network_uses_gets(network) ? network->worker : NULL;
    for (size_t host = 0; host < network->contacts.count; host++) {
        smd_connections_t *connections = &network->hosts[host];

        while (connections->idle_count > 0)
            smd_hang_up(connections->idle[--connections->idle_count]);
        if (worker != NULL && connections->endpoint != NULL)
            smd_ucx_worker_disconnect(worker, connections->endpoint);
    }
    smd_ucx_worker_close(worker);
    free(network);
}

shmds_status_t smd_network_start_gets(smd_network_t *network, size_t host, smd_gets_t *out)
{
    const smd_contact_t *self = smd_network_contact(network, network->contacts.self);

    pthread_mutex_lock(&network->worker_lock);
    shmds_status_t status =
        network->worker != NULL ? SHMDS_OK : smd_ucx_worker_open(self, &network->worker);
    *out = (smd_gets_t){.worker = network->worker,
                        .peer = smd_network_contact(network, host),
                        .endpoint = &network->hosts[host].endpoint};
    pthread_mutex_unlock(&network->worker_lock);
    return status;
}

/* The server at the other end of a stream for this host's bytes. */
static size_t server_for(const smd_network_t *network, size_t host)
{
    return network->is_relayed ? network->contacts.self : host;
}

shmds_status_t smd_network_start_stream(smd_network_t *network, size_t host, smd_tcp_stream_t *out)
{
    size_t server = server_for(network, host);
    smd_connections_t *connections = &network->hosts[server];
    const smd_contact_t *contact = smd_network_contact(network, server);

    smd_fork_lock();
    int fd = connections->idle_count > 0 ? connections->idle[--connections->idle_count] : -1;
    smd_fork_unlock();
    if (fd < 0)
        fd = smd_connect(contact, network->is_relayed);
    if (fd < 0)
        return smd_fail_connection();
    *out = (smd_tcp_stream_t){.fd = fd,
                              .request = {.magic = SMD_WIRE_MAGIC,
                                          .kind = server == host ? SMD_READ : SMD_RELAY,
                                          .host = (uint32_t)host}};
    memcpy(out->request.secret, contact->secret, SMD_SECRET_SIZE);
    return SHMDS_OK;
}

void smd_network_end_stream(smd_network_t *network, size_t host, int fd, bool is_whole)
{
    smd_connections_t *connections = &network->hosts[server_for(network, host)];

    smd_fork_lock();
    bool keep = is_whole && connections->idle_count < SMD_IDLE_SOCKETS;
    if (keep)
        connections->idle[connections->idle_count++] = fd;
    smd_fork_unlock();
    if (!keep)
        smd_hang_up(fd);
}
