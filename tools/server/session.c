/* One connection. It blocks for as long as its reader likes, which holds up nobody else. */
#include "base/checked.h"
#include "remote/socket.h"
#include "remote/transfer.h"
#include "server.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define STACK_SIZE ((size_t)512 << 10)
#define PIPE_SIZE  (256 << 10)

typedef struct {
    server_t *server;
    int fd;
    bool is_local;
    bool has_replied; /* to the current request, so that a failure can only hang up */
    smd_request_t request;
    uint64_t size;   /* of the request's spans */
    size_t capacity; /* of these two */
    smd_span_t *spans;
    struct iovec *sources;
} session_t;

static const smd_reply_t success = {SMD_WIRE_MAGIC, SHMDS_OK};

static shmds_status_t check_io(bool worked)
{
    return worked ? SHMDS_OK : smd_fail(SHMDS_E_CANCELLED, "the reader has gone");
}

static shmds_status_t make_room(session_t *session, size_t count)
{
    if (count <= session->capacity)
        return SHMDS_OK;
    free(session->spans);
    free(session->sources);
    session->spans = malloc(count * sizeof *session->spans);
    session->sources = malloc(count * sizeof *session->sources);
    session->capacity = count;
    return session->spans != NULL && session->sources != NULL ? SHMDS_OK
                                                              : smd_fail_memory("a request");
}

static shmds_status_t receive_spans(session_t *session, uint64_t window_size)
{
    size_t count = session->request.span_count;

    SMD_TRY(make_room(session, count));
    SMD_TRY(check_io(smd_receive_all(session->fd, session->spans, count * sizeof(smd_span_t), 0)));
    return smd_spans_check(session->spans, count, window_size, &session->size);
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

/* Lends the socket the pages themselves, which saves this side's copy. That is safe because rows
 * do not change while anyone waits for them. */
static bool send_pages(int fd, const int pipe[2], smd_iovecs_t *sources)
{
    if (send(fd, &success, sizeof success, sources->count > 0 ? MSG_MORE : 0) != sizeof success)
        return false;
    while (sources->count > 0) {
        ssize_t lent =
            vmsplice(pipe[1], sources->next, smd_min(sources->count, IOV_MAX), SPLICE_F_NONBLOCK);

        if (lent <= 0)
            return false;
        smd_iovecs_skip(sources, (size_t)lent);
        if (!drain(pipe[0], fd, (size_t)lent, sources->count > 0))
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
        if (!smd_send_all(fd, bounce, used, 0))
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

/* The vitals change while they are read, so they are sent from a copy that tears no number. That
 * copy is on the stack, and so must not be lent. */
static shmds_status_t serve_read(session_t *session)
{
    const server_t *server = session->server;
    uint64_t vitals[SMD_VITAL_COUNT];

    SMD_TRY(receive_spans(session, server->config.contact.window_size));
    for (size_t i = 0; i < SMD_VITAL_COUNT; i++)
        vitals[i] = server->vitals[i];
    smd_iovecs_t sources = {session->sources, session->request.span_count};
    bool lend = smd_iovecs_are_large(&sources, session->size);
    for (size_t i = 0; i < sources.count; i++) {
        smd_span_t span = session->spans[i];
        bool is_vital = smd_within(span.offset, span.size, sizeof vitals);

        sources.next[i] = (struct iovec){
            (is_vital ? (uint8_t *)vitals : server->window) + span.offset, span.size};
        lend &= !is_vital;
    }
    session->has_replied = true;
    return check_io(lend ? send_rows(session->fd, &sources) : send_packed(session->fd, &sources));
}

/* The reply waits for the first bytes, so that a failure to connect can still be explained. */
static bool pass_on(void *context, const void *bytes, size_t size)
{
    session_t *session = context;
    bool had_replied = session->has_replied;

    session->has_replied = true;
    return (had_replied || smd_send_all(session->fd, &success, sizeof success, 0)) &&
           smd_send_all(session->fd, bytes, size, 0);
}

static shmds_status_t serve_relay(session_t *session)
{
    smd_network_t *network = session->server->network;
    size_t host = session->request.host;

    if (network == NULL || !smd_network_uses_gets(network) || host >= network->contacts.count ||
        session->request.span_count == 0)
        return smd_fail(SHMDS_E_FORMAT, "the server cannot relay that read to host %zu", host);
    SMD_TRY(receive_spans(session, smd_network_contact(network, host)->window_size));
    smd_peer_read_t peer_read = {.host = host,
                                 .spans = session->spans,
                                 .span_count = session->request.span_count,
                                 .size = session->size,
                                 .sink = pass_on,
                                 .context = session};
    return smd_transfer_run(network, &peer_read, NULL);
}

/* The other end is in lib/cluster/member.c. */
static void serve_member(session_t *session)
{
    server_t *server = session->server;
    char byte;

    server->members++;
    bool is_exiting = smd_send_all(session->fd, &success, sizeof success, 0) &&
                      smd_receive_all(session->fd, &byte, 1, 0);
    if (--server->members > 0 || !is_exiting)
        return;
    uint64_t dismissals = server->dismissals;
    server->waiters++;
    while (server->dismissals == dismissals && smd_send_all(session->fd, &byte, 1, 0))
        poll(NULL, 0, SMD_BEAT_MS);
    server->waiters--;
}

static void refuse(const session_t *session, shmds_status_t status)
{
    smd_reply_t reply = {SMD_WIRE_MAGIC, status};
    const char *message = shmds_last_error();
    struct iovec parts[] = {{&reply, sizeof reply}, {(void *)message, strlen(message)}};

    sendmsg(session->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = SMD_COUNT(parts)}, 0);
}

/* Whether the connection goes on. */
static bool serve_request(session_t *session)
{
    smd_request_t *request = &session->request;

    if (!smd_receive_all(session->fd, request, sizeof *request, 0))
        return false;
    session->has_replied = false;
    shmds_status_t status =
        smd_request_check(request, session->server->config.contact.secret, session->is_local);
    if (status == SHMDS_OK && request->kind == SMD_REGISTER) {
        serve_member(session);
        return false;
    }
    if (status == SHMDS_OK)
        status = request->kind == SMD_READ ? serve_read(session) : serve_relay(session);
    if (status != SHMDS_OK && !session->has_replied)
        refuse(session, status);
    return status == SHMDS_OK;
}

static void *run_session(void *argument)
{
    session_t *session = argument;

    while (serve_request(session))
        continue;
    close(session->fd);
    free(session->spans);
    free(session->sources);
    free(session);
    return NULL;
}

void start_session(server_t *server, int fd, bool is_local)
{
    session_t *session = malloc(sizeof *session);
    pthread_attr_t attributes;
    pthread_t thread;

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    if (session != NULL)
        *session = (session_t){.server = server, .fd = fd, .is_local = is_local};
    if (session == NULL || pthread_create(&thread, &attributes, run_session, session) != 0) {
        refuse(&(session_t){.fd = fd},
               smd_fail(SHMDS_E_NO_MEMORY,
                        "the server on %s cannot start another thread; raise "
                        "ulimit -u there",
                        server->config.contact.host));
        close(fd);
        free(session);
    }
    pthread_attr_destroy(&attributes);
}
