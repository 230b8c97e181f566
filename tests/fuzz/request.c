/* What a reader sends to a server: the server's own connection, on one end of a socket pair. The
 * first byte says whether the connection counts as local. */
#include "../../tools/server/server.h"
#include "base/checked.h"
#include "fuzz/target.h"
#include "remote/socket.h"
#include "remote/wire.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define SECRET "sixteen letters"

static _Alignas(uint64_t) uint8_t region[3 * SMD_REGION_FILE_OFFSET];
/* Another member, so that one that registers never waits for other hosts. */
static server_t server = {
    .config.contact = {.region_size = sizeof region, .secret = SECRET},
    .region = region,
    .counters = (_Atomic uint64_t *)region,
    .members = 1,
};

static void seed(keep_fn keep)
{
    const smd_span_t spans[] = {{4096, 32}, {8, 1}, {5000, 7000}};
    uint8_t input[1 + 2 * (sizeof(smd_request_t) + sizeof spans)];

    for (uint32_t kind = SMD_READ; kind <= SMD_REGISTER; kind++) {
        smd_request_t request = {SMD_WIRE_MAGIC, SMD_READ, 0, 2, SECRET};
        uint8_t *at = mempcpy(input + 1, &request, sizeof request);

        at = mempcpy(at, spans, 2 * sizeof *spans);
        request.kind = kind;
        request.span_count = 3;
        at = mempcpy(mempcpy(at, &request, sizeof request), spans, sizeof spans);
        input[0] = kind != SMD_READ;
        keep(input, (size_t)(at - input));
    }
}

/* The size of the well-formed read at `bytes`, or 0. Independent of the server's checks. */
static size_t measure_read(const uint8_t *bytes, size_t size)
{
    smd_request_t request;
    smd_span_t span;

    if (size < sizeof request)
        return 0;
    memcpy(&request, bytes, sizeof request);
    if (request.magic != SMD_WIRE_MAGIC || request.kind != SMD_READ ||
        memcmp(request.secret, SECRET, sizeof SECRET) != 0 ||
        request.span_count > (size - sizeof request) / sizeof span)
        return 0;
    for (size_t i = 0; i < request.span_count; i++) {
        memcpy(&span, bytes + sizeof request + i * sizeof span, sizeof span);
        if (span.size == 0 || span.size > sizeof region || span.offset > sizeof region - span.size)
            return 0;
    }
    return sizeof request + request.span_count * sizeof span;
}

static void expect_spans(int fd, const uint8_t *spans, const uint8_t *end)
{
    uint8_t got[sizeof region];
    smd_reply_t reply;
    smd_span_t span;

    MUST(smd_receive_all(fd, &reply, sizeof reply, 0) && reply.status == SHMDS_OK);
    for (; spans < end; spans += sizeof span) {
        memcpy(&span, spans, sizeof span);
        MUST(smd_receive_all(fd, got, span.size, 0));
        MUST(memcmp(got, region + span.offset, span.size) == 0);
    }
}

/* After the last good read comes nothing, a refusal or a registration, but never more data. */
static void expect_end(int fd, bool is_local)
{
    smd_reply_t reply;
    char rest[SMD_MESSAGE_SIZE];

    if (!smd_receive_all(fd, &reply, sizeof reply, 0))
        return;
    MUST(reply.magic == SMD_WIRE_MAGIC && (is_local || reply.status != SHMDS_OK));
    while (read(fd, rest, sizeof rest) > 0)
        MUST(reply.status != SHMDS_OK);
}

static bool run(const uint8_t *bytes, size_t size)
{
    size_t at = 1;
    int ends[2];

    if (size == 0)
        return false;
    for (size_t i = region[1] == 0 ? 0 : sizeof region; i < sizeof region; i++)
        region[i] = (uint8_t)(i % 251);
    MUST(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
    MUST(smd_send_all(ends[0], bytes + 1, size - 1, 0) && shutdown(ends[0], SHUT_WR) == 0);
    start_connection(&server, ends[1], bytes[0] % 2 == 1);
    for (size_t length; (length = measure_read(bytes + at, size - at)) > 0; at += length)
        expect_spans(ends[0], bytes + at + sizeof(smd_request_t), bytes + at + length);
    expect_end(ends[0], bytes[0] % 2 == 1);
    close(ends[0]);
    return at > 1;
}

const target_t request_target = {"request", seed, run};
