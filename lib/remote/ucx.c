/* The module's table of functions. The module uses nothing else of the library. */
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
    ucp_ep_h ep;
    ucp_rkey_h key;
    uint64_t region;
    void *connect_flush; /* a flush, which completes once the connection is made */
    time_t deadline;
    smd_endpoint_t *next; /* while `connect_flush` is set */
    ucs_status_t status;
};

static const char *reason(ucs_status_t status)
{
    return status == UCS_OK ? NULL : ucs_status_string(status);
}

/* UCX sizes its queues for messages, and would pin some 60 MiB in each process; we use
 * them only to set up connections. They are kept off the heap, since a forked child loses
 * registered pages. Errors are ignored: a release that lacks one of these settings still works. */
static void shrink_queues(ucp_config_t *config)
{
    ucp_config_modify(config, "IB_RX_QUEUE_LEN", "256");
    ucp_config_modify(config, "IB_TX_BUFS_GROW", "64");
    ucp_config_modify(config, "IB_ALLOC", "mmap");
}

/* For keep-alive UCX 1.13 adds a datagram lane, and aborts if an endpoint is closed before the peer
 * has answered on it. Without keep-alive, a server keeps the queue pairs of readers that have gone.
 */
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

static const char *expose(smd_ucx_t *ucx, void *region, smd_contact_t *self)
{
    ucp_mem_h memory;
    ucs_status_t status = map(ucx, region, self->region_size, &memory);

    if (status == UCS_OK)
        status = copy_key(ucx, memory, self);
    if (status == UCS_OK)
        status = copy_address(ucx, self);
    self->region_address = (uintptr_t)region;
    return reason(status);
}

static int arm(smd_ucx_t *ucx)
{
    return ucp_worker_arm(ucx->worker) == UCS_ERR_BUSY ? -1 : ucx->events;
}

static void endpoint_failed(void *argument, ucp_ep_h ep, ucs_status_t status)
{
    smd_endpoint_t *endpoint = argument;

    (void)ep;
    endpoint->status = status;
}

static time_t seconds_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec;
}

static void end_connecting(smd_endpoint_t *endpoint)
{
    smd_endpoint_t **place = &endpoint->ucx->connecting;

    if (endpoint->connect_flush == NULL)
        return;
    while (*place != endpoint)
        place = &(*place)->next;
    *place = endpoint->next;
    ucp_request_free(endpoint->connect_flush);
    endpoint->connect_flush = NULL;
}

/* By force, since an orderly close would wait for the peer. */
static void close_endpoint(smd_endpoint_t *endpoint)
{
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                 .flags = UCP_EP_CLOSE_FLAG_FORCE};
    void *request = endpoint->ep != NULL ? ucp_ep_close_nbx(endpoint->ep, &param) : NULL;

    if (UCS_PTR_IS_PTR(request))
        ucp_request_free(request);
    endpoint->ep = NULL;
    end_connecting(endpoint);
}

static void destroy_key(smd_endpoint_t *endpoint)
{
    if (endpoint->key != NULL)
        ucp_rkey_destroy(endpoint->key);
    endpoint->key = NULL;
}

/* UCX wants a key destroyed before its endpoint, but also after its gets. With gets stuck on a
 * silent peer only the close can end them, so the key goes second. That is safe: the forced close
 * fails the queued gets before it returns, those on the wire no longer refer to the key, and the
 * key's memory is the worker's. */
static void disconnect(smd_endpoint_t *endpoint, bool is_idle)
{
    if (is_idle)
        destroy_key(endpoint);
    close_endpoint(endpoint);
    destroy_key(endpoint);
    free(endpoint);
}

/* Also closes endpoints that take too long to connect, since no read may be waiting for them. */
static bool progress(smd_ucx_t *ucx)
{
    for (smd_endpoint_t *endpoint = ucx->connecting, *next; endpoint != NULL; endpoint = next) {
        ucs_status_t status = ucp_request_check_status(endpoint->connect_flush);

        next = endpoint->next;
        if (status != UCS_INPROGRESS) {
            endpoint->status = endpoint->status != UCS_OK ? endpoint->status : status;
            end_connecting(endpoint);
        } else if (seconds_now() > endpoint->deadline) {
            endpoint->status = UCS_ERR_TIMED_OUT;
            destroy_key(endpoint);
            close_endpoint(endpoint);
        }
    }
    return ucp_worker_progress(ucx->worker) != 0;
}

static ucs_status_t start_endpoint(smd_ucx_t *ucx, const smd_contact_t *peer,
                                   smd_endpoint_t *endpoint)
{
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                            UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                                            UCP_EP_PARAM_FIELD_ERR_HANDLER,
                              .address = (const ucp_address_t *)peer->address,
                              .err_mode = UCP_ERR_HANDLING_MODE_PEER,
                              .err_handler = {endpoint_failed, endpoint}};
    ucp_ep_h ep;
    ucp_rkey_h key;
    ucs_status_t status = ucp_ep_create(ucx->worker, &params, &ep);

    if (status != UCS_OK)
        return status;
    endpoint->ep = ep;
    status = ucp_ep_rkey_unpack(ep, peer->key, &key);
    if (status != UCS_OK)
        return status;
    endpoint->key = key;
    endpoint->region = peer->region_address;

    void *flush = ucp_ep_flush_nbx(ep, &(ucp_request_param_t){0});
    if (UCS_PTR_IS_ERR(flush))
        return UCS_PTR_STATUS(flush);
    if (flush != NULL) {
        endpoint->connect_flush = flush;
        endpoint->deadline = seconds_now() + CONNECT_SECONDS;
        endpoint->next = ucx->connecting;
        ucx->connecting = endpoint;
    }
    return UCS_OK;
}

static const char *connect_endpoint(smd_ucx_t *ucx, const smd_contact_t *peer, smd_endpoint_t **out)
{
    smd_endpoint_t *endpoint = calloc(1, sizeof *endpoint);

    if (endpoint == NULL)
        return reason(UCS_ERR_NO_MEMORY);
    endpoint->ucx = ucx;
    ucs_status_t status = start_endpoint(ucx, peer, endpoint);
    if (status == UCS_OK)
        *out = endpoint;
    else
        disconnect(endpoint, true);
    return reason(status);
}

static const char *endpoint_state(smd_endpoint_t *endpoint, bool *ready)
{
    *ready = endpoint->connect_flush == NULL;
    return reason(endpoint->status);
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

static const char *get(smd_endpoint_t *endpoint, uint64_t offset, size_t size,
                       smd_receive_buffer_t *buffer, size_t at)
{
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                                                 UCP_OP_ATTR_FIELD_USER_DATA |
                                                 UCP_OP_ATTR_FIELD_MEMH,
                                 .cb.send = get_done,
                                 .user_data = buffer,
                                 .memh = buffer->registration};
    void *request = ucp_get_nbx(endpoint->ep, buffer->bytes + at, size, endpoint->region + offset,
                                endpoint->key, &param);

    if (UCS_PTR_IS_ERR(request))
        return reason(UCS_PTR_STATUS(request));
    buffer->pending += request != NULL;
    return NULL;
}

__attribute__((visibility("default"))) const smd_ucx_table_t smd_ucx_table_2 = {
    .version = ucp_get_version_string,
    .open = open_ucx,
    .close = close_ucx,
    .expose = expose,
    .progress = progress,
    .arm = arm,
    .connect = connect_endpoint,
    .endpoint_state = endpoint_state,
    .disconnect = disconnect,
    .pin = pin,
    .unpin = unpin,
    .get = get,
};
