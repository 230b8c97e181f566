#include "group/launcher.h"

#include "base/checked.h"
#include "base/hash.h"
#include "base/system.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* The names of a launcher's variables. */
typedef struct {
    const char *rank;
    const char *size;
    const char *local_size;
    const char *host_count;
    const char *job[3]; /* together they name the job, if the first is set */
} launcher_t;

static const launcher_t by_hand = {.rank = "SHMDS_RANK", .size = "SHMDS_SIZE"};

/* Innermost first: torchrun and mpirun are often started by srun, whose variables they pass on.
 * A batch script has SLURM_PROCID and SLURM_NTASKS though it is a single process, so only the
 * size of a step counts. */
static const launcher_t launchers[] = {
    {"RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", NULL, {"MASTER_ADDR", "MASTER_PORT"}},
    {"JSM_NAMESPACE_RANK",
     "JSM_NAMESPACE_SIZE",
     "JSM_NAMESPACE_LOCAL_SIZE",
     NULL,
     {"PMIX_NAMESPACE", "LSB_JOBID"}},
    {"OMPI_COMM_WORLD_RANK",
     "OMPI_COMM_WORLD_SIZE",
     "OMPI_COMM_WORLD_LOCAL_SIZE",
     NULL,
     {"PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"}},
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS", NULL, {"PMI_JOBID"}},
    {"SLURM_PROCID",
     "SLURM_STEP_NUM_TASKS",
     NULL,
     "SLURM_STEP_NUM_NODES",
     {"SLURM_STEP_ID", "SLURM_JOB_ID", "SLURM_CLUSTER_NAME"}},
};

static const char *value_of(const char *variable)
{
    return variable != NULL ? smd_env(variable) : NULL;
}

/* -1 unless the variable holds a number from 0 to INT_MAX. */
static long number_in(const char *variable)
{
    const char *text = value_of(variable);

    if (text == NULL || text[strspn(text, "0123456789")] != '\0')
        return -1;
    unsigned long long number = strtoull(text, NULL, 10);
    return number <= INT_MAX ? (long)number : -1;
}

static uint64_t mix(uint64_t hash, const char *text)
{
    return smd_hash(hash, text, text != NULL ? strlen(text) : 0);
}

static const launcher_t *choose(void)
{
    if (value_of(by_hand.rank) != NULL || value_of(by_hand.size) != NULL)
        return &by_hand;
    for (size_t i = 0; i < SMD_COUNT(launchers); i++)
        if (value_of(launchers[i].rank) != NULL && value_of(launchers[i].size) != NULL)
            return &launchers[i];
    return NULL;
}

static const char *shown(const char *variable)
{
    const char *text = value_of(variable);

    return text != NULL ? text : "unset";
}

static shmds_status_t ask(const launcher_t *launcher, smd_launch_t *launch)
{
    long rank = number_in(launcher->rank), size = number_in(launcher->size);

    if (rank < 0 || rank >= size)
        return smd_fail(SHMDS_E_INVALID,
                        "%s is %s and %s is %s; both must be numbers, with the rank from 0 to "
                        "one less than the size",
                        launcher->rank, shown(launcher->rank), launcher->size,
                        shown(launcher->size));
    launch->rank = (uint32_t)rank;
    launch->size = (uint32_t)size;
    launch->one_host =
        number_in(launcher->local_size) == size || number_in(launcher->host_count) == 1;
    launch->unique = value_of(launcher->job[0]) != NULL;
    for (size_t i = 0; launch->unique && i < SMD_COUNT(launcher->job); i++)
        launch->job = mix(launch->job, value_of(launcher->job[i]));
    return SHMDS_OK;
}

/* Tells jobs apart when the launcher gives them no name. */
static const char *scope(void)
{
    const char *given = smd_env("SHMDS_NAMESPACE");

    return given != NULL ? given : smd_job_id();
}

shmds_status_t smd_launch_find(const shmds_group_options_t *options, smd_launch_t *out)
{
    smd_launch_t launch = {.size = 1, .job = mix(0, options->tag)};
    const launcher_t *launcher = choose();
    char machine[64] = "";

    if (options->size != 0 || options->rank != 0) {
        if (options->rank >= options->size || options->size > INT_MAX)
            return smd_fail(SHMDS_E_INVALID, "there is no rank %u in a group of %u", options->rank,
                            options->size);
        launch.rank = options->rank;
        launch.size = options->size;
    } else if (launcher != NULL) {
        SMD_TRY(ask(launcher, &launch));
    }
    if (!launch.unique)
        launch.job = mix(launch.job, scope());
    /* A name such as localhost:29500 is unique only on its own machine. */
    if (launch.one_host)
        smd_read_text(machine, sizeof machine, "/proc/sys/kernel/random/boot_id");
    launch.job = mix(launch.job, machine) + launch.size;
    *out = launch;
    return SHMDS_OK;
}
