#include "remote/network.h"

#include "base/fork.h"
#include "base/system.h"
#include "base/timeout.h"
#include "remote/socket.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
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

/* 0 if it is no socket. */
static uint32_t inode_of(int fd)
{
    struct stat file;

    return fstat(fd, &file) == 0 && S_ISSOCK(file.st_mode) ? (uint32_t)file.st_ino : 0;
}

/* Returns -1 if there is none. */
static int take_idle(smd_connections_t *connections, uint32_t *inode)
{
    uint64_t slot = 0;

    for (size_t i = 0; i < SMD_IDLE_SOCKETS && slot == 0; i++)
        if (connections->idle[i] != 0)
            slot = atomic_exchange(&connections->idle[i], 0);
    *inode = (uint32_t)(slot >> 32);
    return (int)(uint32_t)slot - 1;
}

static bool keep_idle(smd_connections_t *connections, const smd_tcp_stream_t *stream)
{
    uint64_t slot = (uint64_t)stream->inode << 32 | (uint32_t)(stream->fd + 1);

    for (size_t i = 0; i < SMD_IDLE_SOCKETS; i++)
        if (atomic_compare_exchange_strong(&connections->idle[i], &(uint64_t){0}, slot))
            return true;
    return false;
}

/* The parent's UCX objects are left as they are: even freeing them could hang. A descriptor may be
 * another file by now, if its socket was opened during the fork or the child has closed it. */
static void forget_parent(smd_network_t *network)
{
    uint32_t inode;

    for (size_t host = 0; host < network->contacts.count; host++)
        for (int fd; (fd = take_idle(&network->hosts[host], &inode)) >= 0;)
            if (inode_of(fd) == inode)
                close(fd);
    network->is_relayed = !is_tcp(network);
    network->generation = smd_fork_generation();
}

void smd_network_enter(smd_network_t *network)
{
    if (network->generation == smd_fork_generation())
        return;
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
        uint32_t inode;

        for (int fd; (fd = take_idle(connections, &inode)) >= 0;)
            smd_hang_up(fd);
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
    uint32_t inode;
    int fd = take_idle(connections, &inode);

    if (fd < 0) {
        if ((fd = smd_connect(contact, network->is_relayed)) < 0)
            return smd_fail_connection();
        inode = inode_of(fd);
    }
    *out = (smd_tcp_stream_t){.fd = fd,
                              .inode = inode,
                              .request = {.magic = SMD_WIRE_MAGIC,
                                          .kind = server == host ? SMD_READ : SMD_RELAY,
                                          .host = (uint32_t)host}};
    memcpy(out->request.secret, contact->secret, SMD_SECRET_SIZE);
    return SHMDS_OK;
}

void smd_network_end_stream(smd_network_t *network, size_t host, const smd_tcp_stream_t *stream,
                            bool is_whole)
{
    if (!is_whole || !keep_idle(&network->hosts[server_for(network, host)], stream))
        smd_hang_up(stream->fd);
}
