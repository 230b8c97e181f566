/* The steps in which something is stopped or killed: only ever what the drill itself started. */
#include "cluster/route.h"
#include "drill.h"
#include "remote/socket.h"
#include "segment/segment.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define SLACK_SECONDS 5 /* for a busy machine */

static const smd_contact_t *contact_of(shmds_dataset_t *dataset, size_t host)
{
    smd_route_t *route;

    OK(smd_route_of(dataset, &route));
    return &smd_peers_record(route->peers, host)->contact;
}

static pid_t own_server(const drill_t *drill)
{
    struct ucred server;
    socklen_t size = sizeof server;
    int fd = smd_connect(contact_of(drill->dataset, drill->rank), true);

    CHECK(fd >= 0 && getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &server, &size) == 0);
    CHECK(server.pid > 0);
    close(fd);
    return server.pid;
}

/* As in ps; 'Z' also once it is gone. */
static char state_of(pid_t process)
{
    char path[32], state = 'Z';

    snprintf(path, sizeof path, "/proc/%d/stat", process);
    FILE *file = fopen(path, "r");
    if (file == NULL)
        return 'Z';
    if (fscanf(file, "%*s (shmds-server) %c", &state) != 1)
        state = 'Z';
    fclose(file);
    return state;
}

static void await_state(const drill_t *drill, pid_t process, char state)
{
    for (double start = now(); state_of(process) != state; poll(NULL, 0, 10))
        CHECK(now() - start < drill->timeout + SLACK_SECONDS);
}

static shmds_status_t read_last_host(const drill_t *drill, size_t count)
{
    uint64_t *rows = allocate(count * sizeof *rows);

    for (size_t i = 0; i < count; i++)
        rows[i] = (uint64_t)drill->last_rank * DRILL_ROWS_EACH + i * 2;
    shmds_status_t status = sample_read(drill->dataset, 4096, rows, count);
    free(rows);
    return status;
}

/* The last read must be the one that fails, for this. */
static void expect_peer_error(const drill_t *drill, shmds_status_t status, double start)
{
    CHECK(status == SHMDS_E_PEER);
    CHECK(now() - start < drill->timeout + SLACK_SECONDS);
    CHECK(strstr(shmds_last_error(), contact_of(drill->dataset, drill->last_rank)->host) != NULL);
    note(drill, "    %s", shmds_last_error());
    OK(sample_read_random(drill->dataset, 4096, LOCAL_ROWS, 10, 0));
}

static double seconds_for_a_reader(void)
{
    double start = now();

    expect_success(start_reader(-1));
    return now() - start;
}

/* The kills are spread over the time that a reader takes to start and connect. */
void survives_killed_readers(drill_t *drill)
{
    enum {
        READERS = 4
    };
    double whole = drill->rank == 0 ? seconds_for_a_reader() : 0;
    int ends[2];
    char byte;

    for (int i = 0; drill->rank == 0 && i < READERS; i++) {
        CHECK(pipe(ends) == 0);
        pid_t reader = start_reader(ends[1]);
        close(ends[1]);
        CHECK(read(ends[0], &byte, 1) == 1);
        usleep((useconds_t)(whole * 1e6 * i * i / (READERS * READERS)));
        CHECK(kill(reader, SIGKILL) == 0 && waitpid(reader, NULL, 0) == reader);
        close(ends[0]);
        OK(sample_read_random(drill->dataset, 256, REMOTE_ROWS, 50, i));
    }
}

static bool stop_at_once(void *context, const char *stage, uint64_t done, uint64_t total)
{
    (void)context, (void)stage, (void)done, (void)total;
    return false;
}

static void read_from_silence(const drill_t *drill)
{
    shmds_gather_options_t options = {.struct_size = sizeof options, .progress = {stop_at_once}};
    uint64_t row = (uint64_t)drill->last_rank * DRILL_ROWS_EACH, values[4];
    double start = now();

    CHECK(shmds_gather(drill->dataset, "32", &row, 1, values, sizeof values, &options) ==
          SHMDS_E_CANCELLED);
    expect_peer_error(drill, read_last_host(drill, 100), start);
}

void reads_from_a_stopped_server(drill_t *drill)
{
    pid_t server = drill->rank == drill->last_rank ? own_server(drill) : 0;

    if (drill->rank == 0)
        OK(read_last_host(drill, 1));
    meet(drill);
    if (server != 0) {
        CHECK(kill(server, SIGSTOP) == 0);
        await_state(drill, server, 'T');
    }
    meet(drill);
    if (drill->rank == 0 && sample_stats(drill->dataset).one_sided) {
        OK(read_last_host(drill, 200));
        OK(sample_read(drill->dataset, 32, (uint64_t[]){shmds_row_count(drill->dataset) - 1}, 1));
        note(drill, "    read the right bytes while their server was stopped");
    } else if (drill->rank == 0) {
        read_from_silence(drill);
    }
    meet(drill);
    CHECK(server == 0 || (state_of(server) == 'T' && kill(server, SIGCONT) == 0));
    meet(drill);
    if (drill->rank == 0)
        OK(read_last_host(drill, 100));
}

void ends_with_its_last_holder(drill_t *drill)
{
    smd_name_t name = drill->dataset->segment->name;
    pid_t server = own_server(drill);

    if (drill->rank != 0)
        shmds_release(drill->dataset);
    meet(drill);
    if (drill->rank == 0) {
        poll(NULL, 0, 700); /* several times what idle servers take to end */
        OK(sample_read_random(drill->dataset, 256, REMOTE_ROWS, 100, 4));
        shmds_release(drill->dataset);
    }
    meet(drill);
    await_state(drill, server, 'Z');
    CHECK(access(name.path, F_OK) != 0);
    OK(sample_create(drill->group, DRILL_NAME, DRILL_ROWS_EACH, &drill->dataset));
}

/* The kill comes while rank 0 reads, and every read before it must be right. */
void reports_a_dead_server(drill_t *drill)
{
    shmds_status_t status = SHMDS_OK;
    double start = now();

    if (drill->rank == 0)
        OK(read_last_host(drill, 1));
    meet(drill);
    if (drill->rank == drill->last_rank) {
        poll(NULL, 0, 100);
        CHECK(kill(own_server(drill), SIGKILL) == 0);
    }
    if (drill->rank != 0)
        return;
    while (status == SHMDS_OK) {
        start = now();
        status = read_last_host(drill, 500);
    }
    expect_peer_error(drill, status, start);
    start = now();
    expect_peer_error(drill, read_last_host(drill, 1), start); /* by a new connection */
}
