#include "remote/stream.h"

#include "base/checked.h"
#include "base/error.h"

#include <errno.h>
#include <sys/socket.h>

enum {
    /* The kernel copies in the whole list for each call, even one that then finds nothing. */
    MOST_TARGETS = 128
};

shmds_status_t smd_fail_connection(void)
{
    bool is_ours = errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS ||
                   errno == EFAULT;

    smd_set_system_error("the connection failed");
    return is_ours ? smd_failure(smd_errno_status()) : SHMDS_E_PEER;
}

/* For a call that moved nothing. */
static shmds_status_t check_stall(ssize_t result)
{
    if (result == 0)
        return smd_fail(SHMDS_E_PEER, "the connection was closed");
    return errno == EAGAIN || errno == EINTR ? SHMDS_OK : smd_fail_connection();
}

static void next_request(smd_tcp_stream_t *stream, smd_peer_read_t *peer_read)
{
    size_t count = smd_min(peer_read->span_count, SMD_MAX_SPANS);

    stream->request.span_count = (uint32_t)count;
    stream->message[0] = (struct iovec){&stream->request, sizeof stream->request};
    stream->message[1] = (struct iovec){(void *)peer_read->spans, count * sizeof *peer_read->spans};
    stream->unsent = (smd_iovecs_t){stream->message, SMD_COUNT(stream->message)};
    stream->reply_size = 0;
    for (size_t i = 0; i < count; i++)
        stream->expected += peer_read->spans[i].size;
    peer_read->spans += count;
    peer_read->span_count -= count;
    peer_read->operations++;
}

shmds_status_t smd_tcp_stream_send(smd_tcp_stream_t *stream, smd_peer_read_t *peer_read,
                                   bool *moved)
{
    if (stream->expected == 0 && peer_read->span_count > 0)
        next_request(stream, peer_read);
    if (stream->unsent.count == 0)
        return SHMDS_OK;

    struct msghdr message = {.msg_iov = stream->unsent.next, .msg_iovlen = stream->unsent.count};
    ssize_t sent = sendmsg(stream->fd, &message, MSG_NOSIGNAL);
    if (sent <= 0)
        return check_stall(sent);
    smd_iovecs_skip(&stream->unsent, (size_t)sent);
    *moved = true;
    return SHMDS_OK;
}

static shmds_status_t check_reply(const smd_tcp_stream_t *stream)
{
    char text[SMD_MESSAGE_SIZE] = "";

    if (stream->reply.magic != SMD_WIRE_MAGIC || stream->reply.status > SHMDS_E_SYSTEM)
        return smd_fail(SHMDS_E_PEER, "its port now belongs to another program");
    if (stream->reply.status == SHMDS_OK)
        return SHMDS_OK;
    /* The server sent the message and the status in one call, so the message is here too. */
    bool has_text = recv(stream->fd, text, sizeof text - 1, 0) > 0;
    return smd_fail(stream->reply.status, "%s", has_text ? text : "the request was refused");
}

static shmds_status_t receive_reply(smd_tcp_stream_t *stream, bool *moved)
{
    ssize_t got = recv(stream->fd, (char *)&stream->reply + stream->reply_size,
                       sizeof stream->reply - stream->reply_size, 0);

    if (got <= 0)
        return check_stall(got);
    stream->reply_size += (size_t)got;
    *moved = true;
    return stream->reply_size < sizeof stream->reply ? SHMDS_OK : check_reply(stream);
}

static ssize_t receive_directly(int fd, smd_iovecs_t *targets)
{
    struct msghdr message = {.msg_iov = targets->next,
                             .msg_iovlen = smd_min(targets->count, MOST_TARGETS)};
    ssize_t got = recvmsg(fd, &message, 0);

    if (got > 0)
        smd_iovecs_skip(targets, (size_t)got);
    return got;
}

static ssize_t receive_through(int fd, void *bounce, size_t size, smd_iovecs_t *targets)
{
    ssize_t got = recv(fd, bounce, smd_min(size, SMD_BOUNCE_SIZE), 0);

    if (got > 0)
        smd_iovecs_scatter(targets, bounce, (size_t)got);
    return got;
}

shmds_status_t smd_tcp_stream_receive(smd_tcp_stream_t *stream, smd_peer_read_t *peer_read,
                                      void *bounce, bool *moved)
{
    if (stream->unsent.count > 0 || stream->expected == 0)
        return SHMDS_OK;
    if (stream->reply_size < sizeof stream->reply)
        return receive_reply(stream, moved);

    ssize_t got = smd_iovecs_are_large(&peer_read->targets, peer_read->size)
                      ? receive_directly(stream->fd, &peer_read->targets)
                      : receive_through(stream->fd, bounce, stream->expected, &peer_read->targets);
    if (got <= 0)
        return check_stall(got);
    if ((uint64_t)got > stream->expected)
        return smd_fail(SHMDS_E_PEER, "it sent more than was asked for");
    stream->expected -= (uint64_t)got;
    peer_read->size -= (uint64_t)got;
    *moved = true;
    return SHMDS_OK;
}
