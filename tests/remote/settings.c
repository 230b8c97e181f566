/* What is checked before any server starts. */
#include "cluster/serve.h"
#include "support/support.h"

#include <stdlib.h>

SHMDS_SUITE(settings);

Test(settings, an_unknown_transport_is_refused)
{
    setenv("SHMDS_TRANSPORT", "udp", true);
    assert_fails(smd_serve_check(), SHMDS_E_INVALID, "rdma or tcp");
}

Test(settings, tcp_needs_an_interface_and_lists_those_there_are)
{
    char too_long[300] = "";

    setenv("SHMDS_TRANSPORT", "tcp", true);
    unsetenv("SHMDS_DEVICE");
    assert_fails(smd_serve_check(), SHMDS_E_INVALID, "needs SHMDS_DEVICE");
    setenv("SHMDS_DEVICE", "absent0", true);
    assert_fails(smd_serve_check(), SHMDS_E_INVALID, " lo,");
    setenv("SHMDS_DEVICE", memset(too_long, 'a', sizeof too_long - 1), true);
    assert_fails(smd_serve_check(), SHMDS_E_INVALID, "299 characters");
    setenv("SHMDS_DEVICE", "lo", true);
    assert_ok(smd_serve_check());
}

Test(settings, a_dataset_on_one_host_has_no_transport)
{
    const uint8_t values[3] = {0};
    shmds_column_spec_t column = {
        .struct_size = sizeof column, .name = "x", .dtype = "uint8", .data = values};
    shmds_stats_t stats = {.struct_size = sizeof stats};
    shmds_dataset_t *dataset;

    assert_ok(shmds_create(NULL, 3, &column, 1, NULL, &dataset));
    assert_ok(shmds_gather(dataset, "x", (uint64_t[]){2, 2}, 2, (uint8_t[2]){0}, 2, NULL));
    assert_ok(shmds_stats(dataset, &stats));
    cr_assert_str_eq(stats.transport, "none");
    cr_assert(stats.local_rows == 2 && stats.remote_rows == 0 && !stats.one_sided);
    assert_fails(shmds_stats(NULL, &stats), SHMDS_E_INVALID, "dataset");
    shmds_release(dataset);
}
