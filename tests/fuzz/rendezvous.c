/* Every file that a rank reads when it joins through a folder, here SHMDS_DIR. The input is the
 * files that rank 0 would write, each after its size in one byte; rank 1 of 2 then joins. */
#include "base/checked.h"
#include "base/system.h"
#include "fuzz/target.h"
#include "group/files.h"
#include "group/launcher.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SESSION_FORMAT "shmds-group-%u-00000000000000000000000000000000"

/* After the pointer file, which names the session. */
static const char *const session_files[] = {"0.0", "1.0", "2.0", "heartbeat.0", "end"};

static uint8_t *put_file(uint8_t *at, const void *bytes, size_t size)
{
    *at = (uint8_t)size;
    return mempcpy(at + 1, bytes, size);
}

static uint8_t *put_round(uint8_t *at, uint32_t status, const void *bytes, uint32_t size)
{
    smd_message_t message = {{status, size}, bytes};

    *at++ = (uint8_t)(2 * smd_message_padded_size(message.head));
    for (int rank = 0; rank < 2; rank++, at += smd_message_padded_size(message.head))
        smd_message_write(&message, at);
    return at;
}

static void seed(keep_fn keep)
{
    struct {
        uint32_t winner;
        char name[SMD_HOST_NAME_SIZE];
    } finding = {1, "host"};
    uint8_t input[1024];
    char session[64];

    snprintf(session, sizeof session, SESSION_FORMAT, geteuid());
    uint8_t *greeted = put_round(put_file(input, session, strlen(session)), SHMDS_OK, NULL, 0);
    uint8_t *at = put_round(greeted, SHMDS_OK, "a random", 8);
    keep(input, (size_t)(put_round(at, SHMDS_OK, &finding, sizeof finding) - input));
    keep(input, (size_t)(put_round(at, SHMDS_OK, "too short", 8) - input));
    at = put_file(put_round(greeted, SHMDS_E_NO_SPACE, "no space", 8), "", 0);
    keep(input, (size_t)(put_file(put_file(at, "12", 2), "a reason", 8) - input));
}

/* Writes the next file of the input, unless it is empty. */
static void write_next(const char *folder, const char *name, smd_bytes_t *input)
{
    const uint8_t *at = input->bytes;

    if (input->size == 0)
        return;
    size_t size = smd_min(*at, input->size - 1);
    MUST(size == 0 || smd_file_write(folder, name, O_CREAT | O_TRUNC, at + 1, size));
    *input = (smd_bytes_t){at + 1 + size, input->size - 1 - size};
}

/* All that will ever come is there already, so a second wait would be in vain. */
static bool wait_once(void *waits, const char *stage, uint64_t done, uint64_t total)
{
    (void)stage, (void)done, (void)total;
    return ++*(int *)waits == 1;
}

static bool join(const shmds_group_options_t *options)
{
    shmds_group_t *group;

    if (!accepted(shmds_group_join(options, &group)))
        return false;
    MUST(shmds_group_host(group) < shmds_group_host_count(group));
    MUST(shmds_group_local_rank(group) < shmds_group_local_size(group));
    MUST(strlen(smd_group_host_at(group, 0)->name) < SMD_HOST_NAME_SIZE);
    shmds_group_release(group);
    return true;
}

static bool run(const uint8_t *bytes, size_t size)
{
    const char *folder = smd_env("SHMDS_DIR");
    shmds_group_options_t options = {sizeof options, .rank = 1, .size = 2, .rendezvous = folder,
                                     .progress = {wait_once, &(int){0}}};
    smd_bytes_t input = {bytes, size};
    smd_launch_t launch;
    char pointer[64], session[PATH_MAX];

    MUST(folder != NULL && smd_launch_find(&options, &launch) == SHMDS_OK);
    snprintf(pointer, sizeof pointer, "shmds-group-%u-%016" PRIx64, geteuid(), launch.job);
    snprintf(session, sizeof session, "%s/" SESSION_FORMAT, folder, geteuid());
    MUST(mkdir(session, 0700) == 0);
    write_next(folder, pointer, &input);
    for (size_t i = 0; i < SMD_COUNT(session_files); i++)
        write_next(session, session_files[i], &input);
    bool joined = join(&options);
    smd_folder_remove(session);
    smd_file_remove(folder, pointer);
    MUST(!smd_folder_has(folder, ""));
    return joined;
}

const target_t rendezvous_target = {"rendezvous", seed, run};
