/* The module: the only code that calls UCX. It uses nothing else of the library. */
#include "remote/ucx.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <ucp/api/ucp.h>

/* UCX 1.13 aborts when its own limit of 30 s for connecting runs out, so ours comes first. */
#define CONNECT_SECONDS 20

struct smd_ucx {
    ucp_context_h context;
    ucp_worker_h worker;
    int events;
    smd_endpoint_t *connecting; /* a list */
};

struct smd_endpoint {
    smd_ucx_t *ucx;
    ucp_ep_h endpoint;
    ucp_rkey_h key;
    uint64_t window;
    void *wire_up; /* a flush, which completes once the connection stands */
    time_t deadline;
    smd_endpoint_t *next; /* while `wire_up` is set */
    ucs_status_t status;
};

static const char *reason(ucs_status_t status)
{
    return status == UCS_OK ? NULL : ucs_status_string(status);
}

/* UCX sizes its queues for messages, and would pin some 60 MiB in each process; ours only set up
 * connections. They also stay off the heap, where a fork would lose them. A release that refuses
 * any of this still works. */
static void shrink_queues(ucp_config_t *config)
{
    ucp_config_modify(config, "IB_RX_QUEUE_LEN", "256");
    ucp_config_modify(config, "IB_TX_BUFS_GROW", "64");
    ucp_config_modify(config, "IB_ALLOC", "mmap");
}

/* For keep-alive UCX 1.13 adds a datagram lane, and aborts if a link is closed before the peer has
 * answered on it. Without keep-alive, a server keeps the queue pairs of readers that have gone. */
static bool aborts_with_keepalive(void)
{
    unsigned major, minor, release;

    ucp_get_version(&major, &minor, &release);
    return major == 1 && minor < 14;
}

static ucs_status_t open_context(const smd_contact_t *self, ucp_context_h *out)
{
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                           .features = UCP_FEATURE_RMA | UCP_FEATURE_WAKEUP};
    ucp_config_t *config;
    ucs_status_t status = ucp_config_read(NULL, NULL, &config);

    if (status != UCS_OK)
        return status;
    if (self->transport == SMD_RDMA) {
        shrink_queues(config);
        /* Without its cache, UCX before 1.15 may make one key for the whole address space. */
        ucp_config_modify(config, "REG_METHODS", "direct");
    }
    /* Unrestricted, a worker listens on every interface and quietly falls back to TCP. */
    status = ucp_config_modify(config, "TLS", self->transport == SMD_RDMA ? "rc" : "tcp");
    if (status == UCS_OK && self->device[0] != '\0')
        status = ucp_config_modify(config, "NET_DEVICES", self->device);
    if (status == UCS_OK && aborts_with_keepalive())
        status = ucp_config_modify(config, "KEEPALIVE_INTERVAL", "inf");
    /* Everything is registered once, so the cache and its memory hooks are of no use. */
    if (status == UCS_OK)
        status = ucp_config_modify(config, "RCACHE_ENABLE", "n");
    if (status == UCS_OK)
        status = ucp_init(&params, config, out);
    ucp_config_release(config);
    return status;
}

static void close_ucx(smd_ucx_t *ucx)
{
    if (ucx->worker != NULL)
        ucp_worker_destroy(ucx->worker);
    if (ucx->context != NULL)
        ucp_cleanup(ucx->context);
    free(ucx);
}

static const char *open_ucx(const smd_contact_t *self, smd_ucx_t **out)
{
    ucp_worker_params_t params = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                  .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    smd_ucx_t *ucx = calloc(1, sizeof *ucx);

    if (ucx == NULL)
        return reason(UCS_ERR_NO_MEMORY);
    ucs_status_t status = open_context(self, &ucx->context);
    if (status == UCS_OK)
        status = ucp_worker_create(ucx->context, &params, &ucx->worker);
    if (status == UCS_OK)
        status = ucp_worker_get_efd(ucx->worker, &ucx->events);
    if (status == UCS_OK)
        *out = ucx;
    else
        close_ucx(ucx);
    return reason(status);
}

static ucs_status_t map(smd_ucx_t *ucx, void *bytes, size_t size, ucp_mem_h *out)
{
    ucp_mem_map_params_t params = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                 UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                 UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
                                   .address = bytes,
                                   .length = size,
                                   .memory_type = UCS_MEMORY_TYPE_HOST};

    return ucp_mem_map(ucx->context, &params, out);
}

static ucs_status_t copy_field(void *field, size_t capacity, const void *bytes, size_t size)
{
    if (size > capacity)
        return UCS_ERR_EXCEEDS_LIMIT;
    memset(field, 0, capacity);
    memcpy(field, bytes, size);
    return UCS_OK;
}

static ucs_status_t copy_key(smd_ucx_t *ucx, ucp_mem_h memory, smd_contact_t *self)
{
    void *key;
    size_t size;
    ucs_status_t status = ucp_rkey_pack(ucx->context, memory, &key, &size);

    if (status != UCS_OK)
        return status;
    status = copy_field(self->key, sizeof self->key, key, size);
    ucp_rkey_buffer_release(key);
    return status;
}

static ucs_status_t copy_address(smd_ucx_t *ucx, smd_contact_t *self)
{
    ucp_address_t *address;
    size_t size;
    ucs_status_t status = ucp_worker_get_address(ucx->worker, &address, &size);

    if (status != UCS_OK)
        return status;
    status = copy_field(self->address, sizeof self->address, address, size);
    ucp_worker_release_address(ucx->worker, address);
    return status;
}

static const char *expose(smd_ucx_t *ucx, void *window, smd_contact_t *self)
{
    ucp_mem_h memory;
    ucs_status_t status = map(ucx, window, self->window_size, &memory);

    if (status == UCS_OK)
        status = copy_key(ucx, memory, self);
    if (status == UCS_OK)
        status = copy_address(ucx, self);
    self->window_address = (uintptr_t)window;
    return reason(status);
}

static int arm(smd_ucx_t *ucx)
{
    return ucp_worker_arm(ucx->worker) == UCS_ERR_BUSY ? -1 : ucx->events;
}

static void link_failed(void *argument, ucp_ep_h endpoint, ucs_status_t status)
{
    smd_endpoint_t *link = argument;

    (void)endpoint;
    link->status = status;
}

static time_t seconds_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec;
}

static void end_wire_up(smd_endpoint_t *link)
{
    smd_endpoint_t **place = &link->ucx->connecting;

    if (link->wire_up == NULL)
        return;
    while (*place != link)
        place = &(*place)->next;
    *place = link->next;
    ucp_request_free(link->wire_up);
    link->wire_up = NULL;
}

/* By force, since an orderly close would wait for the peer. */
static void close_endpoint(smd_endpoint_t *link)
{
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                 .flags = UCP_EP_CLOSE_FLAG_FORCE};
    void *request = link->endpoint != NULL ? ucp_ep_close_nbx(link->endpoint, &param) : NULL;

    if (UCS_PTR_IS_PTR(request))
        ucp_request_free(request);
    link->endpoint = NULL;
    end_wire_up(link);
}

static void destroy_key(smd_endpoint_t *link)
{
    if (link->key != NULL)
        ucp_rkey_destroy(link->key);
    link->key = NULL;
}

/* UCX wants a key destroyed before its endpoint, but also after its gets. With gets stuck on a
 * silent peer only the close can end them, so the key goes second. That is safe: the forced close
 * fails the queued gets before it returns, those on the wire no longer refer to the key, and the
 * key's memory is the worker's. */
static void disconnect(smd_endpoint_t *link, bool is_idle)
{
    if (is_idle)
        destroy_key(link);
    close_endpoint(link);
    destroy_key(link);
    free(link);
}

/* Late links are ended here, and not by whoever waits for them, since there may be nobody. */
static bool progress(smd_ucx_t *ucx)
{
    for (smd_endpoint_t *link = ucx->connecting, *next; link != NULL; link = next) {
        ucs_status_t status = ucp_request_check_status(link->wire_up);

        next = link->next;
        if (status != UCS_INPROGRESS) {
            link->status = link->status != UCS_OK ? link->status : status;
            end_wire_up(link);
        } else if (seconds_now() > link->deadline) {
            link->status = UCS_ERR_TIMED_OUT;
            destroy_key(link);
            close_endpoint(link);
        }
    }
    return ucp_worker_progress(ucx->worker) != 0;
}

static ucs_status_t start_link(smd_ucx_t *ucx, const smd_contact_t *peer, smd_endpoint_t *link)
{
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                            UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                                            UCP_EP_PARAM_FIELD_ERR_HANDLER,
                              .address = (const ucp_address_t *)peer->address,
                              .err_mode = UCP_ERR_HANDLING_MODE_PEER,
                              .err_handler = {link_failed, link}};
    ucp_ep_h endpoint;
    ucp_rkey_h key;
    ucs_status_t status = ucp_ep_create(ucx->worker, &params, &endpoint);

    if (status != UCS_OK)
        return status;
    link->endpoint = endpoint;
    status = ucp_ep_rkey_unpack(endpoint, peer->key, &key);
    if (status != UCS_OK)
        return status;
    link->key = key;
    link->window = peer->window_address;

    void *flush = ucp_ep_flush_nbx(endpoint, &(ucp_request_param_t){0});
    if (UCS_PTR_IS_ERR(flush))
        return UCS_PTR_STATUS(flush);
    if (flush != NULL) {
        link->wire_up = flush;
        link->deadline = seconds_now() + CONNECT_SECONDS;
        link->next = ucx->connecting;
        ucx->connecting = link;
    }
    return UCS_OK;
}

static const char *connect_link(smd_ucx_t *ucx, const smd_contact_t *peer, smd_endpoint_t **out)
{
    smd_endpoint_t *link = calloc(1, sizeof *link);

    if (link == NULL)
        return reason(UCS_ERR_NO_MEMORY);
    link->ucx = ucx;
    ucs_status_t status = start_link(ucx, peer, link);
    if (status == UCS_OK)
        *out = link;
    else
        disconnect(link, true);
    return reason(status);
}

static const char *link_state(smd_endpoint_t *link, bool *ready)
{
    *ready = link->wire_up == NULL;
    return reason(link->status);
}

static const char *pin(smd_ucx_t *ucx, smd_receive_buffer_t *buffer)
{
    ucp_mem_h memory = NULL;
    ucs_status_t status = map(ucx, buffer->bytes, buffer->size, &memory);

    buffer->registration = memory;
    return reason(status);
}

static void unpin(smd_ucx_t *ucx, smd_receive_buffer_t *buffer)
{
    ucp_mem_unmap(ucx->context, buffer->registration);
}

static void get_done(void *request, ucs_status_t status, void *argument)
{
    smd_receive_buffer_t *buffer = argument;

    if (status != UCS_OK)
        buffer->failure = reason(status);
    buffer->pending--;
    ucp_request_free(request);
}

static const char *get(smd_endpoint_t *link, uint64_t offset, size_t size,
                       smd_receive_buffer_t *buffer, size_t at)
{
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                                                 UCP_OP_ATTR_FIELD_USER_DATA |
                                                 UCP_OP_ATTR_FIELD_MEMH,
                                 .cb.send = get_done,
                                 .user_data = buffer,
                                 .memh = buffer->registration};
    void *request = ucp_get_nbx(link->endpoint, buffer->bytes + at, size, link->window + offset,
                                link->key, &param);

    if (UCS_PTR_IS_ERR(request))
        return reason(UCS_PTR_STATUS(request));
    buffer->pending += request != NULL;
    return NULL;
}

__attribute__((visibility("default"))) const smd_ucx_table_t smd_ucx_table_1 = {
    .version = ucp_get_version_string,
    .open = open_ucx,
    .close = close_ucx,
    .expose = expose,
    .progress = progress,
    .arm = arm,
    .connect = connect_link,
    .link_state = link_state,
    .disconnect = disconnect,
    .pin = pin,
    .unpin = unpin,
    .get = get,
};
