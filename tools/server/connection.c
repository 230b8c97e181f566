/* Serving one connection. Each has its own thread, so a slow reader delays nobody else. */
#include "base/checked.h"
#include "base/wait.h"
#include "remote/socket.h"
#include "remote/transfer.h"
#include "server.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define STACK_SIZE   ((size_t)512 << 10)
#define PIPE_SIZE    (256 << 10)
#define SPIN_SECONDS 200e-6

typedef struct {
    server_t *server;
    int fd;
    bool is_local;
    bool has_replied; /* to the current request, so that a failure can only hang up */
    bool is_hurried;  /* the last request came right after the reply before it */
    smd_request_t request;
    uint64_t size;   /* of the request's spans */
    size_t capacity; /* of these two */
    smd_span_t *spans;
    struct iovec *sources;
} connection_t;

static const smd_reply_t success = {SMD_WIRE_MAGIC, SHMDS_OK};

static shmds_status_t check_io(bool worked)
{
    return worked ? SHMDS_OK : smd_fail(SHMDS_E_CANCELLED, "the reader has gone");
}

static shmds_status_t make_room(connection_t *connection, size_t count)
{
    if (count <= connection->capacity)
        return SHMDS_OK;
    free(connection->spans);
    free(connection->sources);
    connection->spans = malloc(count * sizeof *connection->spans);
    connection->sources = malloc(count * sizeof *connection->sources);
    connection->capacity = count;
    return connection->spans != NULL && connection->sources != NULL ? SHMDS_OK
                                                                    : smd_fail_memory("a request");
}

static shmds_status_t receive_spans(connection_t *connection, uint64_t region_size)
{
    size_t count = connection->request.span_count;

    SMD_TRY(make_room(connection, count));
    SMD_TRY(check_io(
        smd_receive_all(connection->fd, connection->spans, count * sizeof(smd_span_t), 0)));
    return smd_spans_check(connection->spans, count, region_size, &connection->size);
}

static bool drain(int pipe, int fd, size_t size, bool more)
{
    while (size > 0) {
        ssize_t sent = splice(pipe, NULL, fd, NULL, size, more ? SPLICE_F_MORE : 0);

        if (sent == 0 || (sent < 0 && errno != EINTR))
            return false;
        size -= sent < 0 ? 0 : (size_t)sent;
    }
    return true;
}

/* Gives the socket references to the pages (vmsplice), which saves a copy. That is safe because
 * rows do not change while anyone waits for them. */
static bool send_pages(int fd, const int pipe[2], smd_iovecs_t *sources)
{
    if (send(fd, &success, sizeof success, sources->count > 0 ? MSG_MORE : 0) != sizeof success)
        return false;
    while (sources->count > 0) {
        ssize_t queued =
            vmsplice(pipe[1], sources->next, smd_min(sources->count, IOV_MAX), SPLICE_F_NONBLOCK);

        if (queued <= 0)
            return false;
        smd_iovecs_skip(sources, (size_t)queued);
        if (!drain(pipe[0], fd, (size_t)queued, sources->count > 0))
            return false;
    }
    return true;
}

static bool send_packed(int fd, smd_iovecs_t *sources)
{
    char bounce[SMD_BOUNCE_SIZE];

    memcpy(bounce, &success, sizeof success);
    for (size_t used = sizeof success; used > 0 || sources->count > 0; used = 0) {
        used += smd_iovecs_gather(sources, bounce + used, sizeof bounce - used);
        if (!smd_send_part(fd, bounce, used, sources->count == 0))
            return false;
    }
    return true;
}

static bool send_rows(int fd, smd_iovecs_t *sources)
{
    int pipe[2];

    if (pipe2(pipe, O_CLOEXEC) != 0)
        return send_packed(fd, sources);
    fcntl(pipe[1], F_SETPIPE_SZ, PIPE_SIZE); /* a smaller one only takes more calls */
    bool sent = send_pages(fd, pipe, sources);
    close(pipe[0]);
    close(pipe[1]);
    return sent;
}

/* The counters change while they are read, so each is loaded atomically and sent from a copy. That
 * copy is on the stack, so it must not go through vmsplice. */
static shmds_status_t serve_read(connection_t *connection)
{
    const server_t *server = connection->server;
    uint64_t counters[SMD_COUNTER_COUNT];

    SMD_TRY(receive_spans(connection, server->config.contact.region_size));
    for (size_t i = 0; i < SMD_COUNTER_COUNT; i++)
        counters[i] = server->counters[i];
    smd_iovecs_t sources = {connection->sources, connection->request.span_count};
    bool can_splice = smd_iovecs_are_large(&sources, connection->size);
    for (size_t i = 0; i < sources.count; i++) {
        smd_span_t span = connection->spans[i];
        bool is_counter = smd_within(span.offset, span.size, sizeof counters);

        sources.next[i] = (struct iovec){
            (is_counter ? (uint8_t *)counters : server->region) + span.offset, span.size};
        can_splice &= !is_counter;
    }
    connection->has_replied = true;
    return check_io(can_splice ? send_rows(connection->fd, &sources)
                               : send_packed(connection->fd, &sources));
}

/* The reply waits for the first bytes, so that a failure to connect can still be explained. */
static bool pass_on(void *context, const void *bytes, size_t size)
{
    connection_t *connection = context;
    bool had_replied = connection->has_replied;

    connection->has_replied = true;
    return (had_replied || smd_send_all(connection->fd, &success, sizeof success, 0)) &&
           smd_send_all(connection->fd, bytes, size, 0);
}

static shmds_status_t serve_relay(connection_t *connection)
{
    smd_network_t *network = connection->server->network;
    size_t host = connection->request.host;

    if (network == NULL || !smd_network_uses_gets(network) || host >= network->contacts.count ||
        connection->request.span_count == 0)
        return smd_fail(SHMDS_E_FORMAT, "the server cannot relay that read to host %zu", host);
    SMD_TRY(receive_spans(connection, smd_network_contact(network, host)->region_size));
    smd_peer_read_t peer_read = {.host = host,
                                 .spans = connection->spans,
                                 .span_count = connection->request.span_count,
                                 .size = connection->size,
                                 .sink = pass_on,
                                 .context = connection};
    return smd_transfer_run(network, &peer_read, NULL);
}

/* The other end is in lib/cluster/member.c. */
static void serve_member(connection_t *connection)
{
    server_t *server = connection->server;
    char byte;

    server->members++;
    bool is_exiting = smd_send_all(connection->fd, &success, sizeof success, 0) &&
                      smd_receive_all(connection->fd, &byte, 1, 0);
    if (--server->members > 0 || !is_exiting)
        return;
    uint64_t times_finished = server->times_finished;
    server->waiters++;
    while (server->times_finished == times_finished && smd_send_all(connection->fd, &byte, 1, 0))
        poll(NULL, 0, SMD_BEAT_MS);
    server->waiters--;
}

static void refuse(const connection_t *connection, shmds_status_t status)
{
    smd_reply_t reply = {SMD_WIRE_MAGIC, status};
    const char *message = shmds_last_error();
    struct iovec parts[] = {{&reply, sizeof reply}, {(void *)message, strlen(message)}};

    sendmsg(connection->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = SMD_COUNT(parts)}, 0);
}

/* To wake a thread takes as long as to send hundreds of rows. So it stays awake for a moment, but
 * only while its reader sends one request after another. */
static bool receive_request(connection_t *connection)
{
    struct pollfd socket = {.fd = connection->fd, .events = POLLIN};
    double deadline = smd_now() + SPIN_SECONDS;

    while (connection->is_hurried && poll(&socket, 1, 0) == 0 && smd_now() < deadline)
        sched_yield();
    bool has_come =
        smd_receive_all(connection->fd, &connection->request, sizeof connection->request, 0);
    connection->is_hurried = smd_now() < deadline;
    return has_come;
}

/* Whether the connection goes on. */
static bool serve_request(connection_t *connection)
{
    smd_request_t *request = &connection->request;

    if (!receive_request(connection))
        return false;
    connection->has_replied = false;
    shmds_status_t status =
        smd_request_check(request, connection->server->config.contact.secret, connection->is_local);
    if (status == SHMDS_OK && request->kind == SMD_REGISTER) {
        serve_member(connection);
        return false;
    }
    if (status == SHMDS_OK)
        status = request->kind == SMD_READ ? serve_read(connection) : serve_relay(connection);
    if (status != SHMDS_OK && !connection->has_replied)
        refuse(connection, status);
    return status == SHMDS_OK;
}

static void *run_connection(void *argument)
{
    connection_t *connection = argument;

    while (serve_request(connection))
        continue;
    close(connection->fd);
    free(connection->spans);
    free(connection->sources);
    free(connection);
    return NULL;
}

void start_connection(server_t *server, int fd, bool is_local)
{
    connection_t *connection = malloc(sizeof *connection);
    pthread_attr_t attributes;
    pthread_t thread;

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    if (connection != NULL)
        *connection = (connection_t){.server = server, .fd = fd, .is_local = is_local};
    if (connection == NULL ||
        pthread_create(&thread, &attributes, run_connection, connection) != 0) {
        refuse(&(connection_t){.fd = fd},
               smd_fail(SHMDS_E_NO_MEMORY,
                        "the server on %s cannot start another thread; raise "
                        "ulimit -u there",
                        server->config.contact.host));
        close(fd);
        free(connection);
    }
    pthread_attr_destroy(&attributes);
}
