#include "remote/wire.h"

#include "base/checked.h"
#include "base/error.h"

#include <inttypes.h>

/* Takes the same time wherever the secrets differ. */
static bool is_same_secret(const uint8_t *a, const uint8_t *b)
{
    volatile uint8_t difference = 0;

    for (size_t i = 0; i < SMD_SECRET_SIZE; i++)
        difference |= a[i] ^ b[i];
    return difference == 0;
}

shmds_status_t smd_request_check(const smd_request_t *request, const uint8_t *secret, bool is_local)
{
    if (request->magic != SMD_WIRE_MAGIC || !is_same_secret(request->secret, secret))
        return smd_fail(SHMDS_E_PEER,
                        "its port now belongs to the server of another dataset or release");
    if (request->kind < SMD_READ || request->kind > (is_local ? SMD_REGISTER : SMD_READ))
        return smd_fail(SHMDS_E_FORMAT, "a request of kind %" PRIu32 " is not served here",
                        request->kind);
    if (request->span_count > SMD_MAX_SPANS)
        return smd_fail(SHMDS_E_FORMAT, "a request has %" PRIu32 " spans, but the limit is %u",
                        request->span_count, SMD_MAX_SPANS);
    return SHMDS_OK;
}

shmds_status_t smd_spans_check(const smd_span_t *spans, size_t count, uint64_t region_size,
                               uint64_t *total_size)
{
    uint64_t total = 0;

    for (size_t i = 0; i < count; i++)
        if (spans[i].size == 0 || !smd_within(spans[i].offset, spans[i].size, region_size) ||
            !smd_add(total, spans[i].size, &total))
            return smd_fail(SHMDS_E_FORMAT,
                            "a request asks for %" PRIu64 " bytes at %" PRIu64 " of %" PRIu64,
                            spans[i].size, spans[i].offset, region_size);
    *total_size = total;
    return SHMDS_OK;
}
