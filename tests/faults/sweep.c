#include "faults/sweep.h"

#include "base/error.h"

#include <stdio.h>
#include <unistd.h>

/* Caches inside libc grow once. A leak grows each time. */
#define LEAK_REPEATS 4

typedef struct {
    path_fn *path;
    const scene_t *scene;
    fault_kind_t kind;
    long skip;
    shmds_status_t status;
    char message[SMD_MESSAGE_SIZE];
} run_t;

/* A fault of the system must not be blamed on the user's arguments or files. */
static const char *judge_outcome(const run_t *run)
{
    shmds_status_t status = run->status;

    if (status == SHMDS_OK)
        return NULL;
    if (inject_victim() == NULL || run->kind == INTERRUPT_ONCE)
        return "it should have succeeded";
    if (status != SHMDS_E_NO_MEMORY && status != SHMDS_E_NO_SPACE && status != SHMDS_E_SYSTEM &&
        status != SHMDS_E_PEER)
        return "the status blames something else";
    return run->message[0] == '\0' || strstr(run->message, "Success") != NULL
               ? "the message gives no cause"
               : NULL;
}

/* If the removal of a file is itself what fails, the next use of the library removes it. */
static const char *run_once(run_t *run)
{
    size_t files = segment_file_count();
    shmds_dataset_t *made = NULL;

    smd_set_error("%s", "");
    inject_arm(run->kind, run->skip);
    run->status = run->path(run->scene, &made);
    snprintf(run->message, sizeof run->message, "%s", shmds_last_error());
    bool could_tidy = run->kind == FAIL_ONCE && inject_victim() != NULL;
    shmds_release(made);
    inject_disarm();

    bool is_tidy = !could_tidy || segment_file_count() <= files;
    CHILD_CHECK(shmds_open("absent", NULL, &made) == SHMDS_E_NOT_FOUND);
    return is_tidy && segment_file_count() <= files ? judge_outcome(run) : "it left a file";
}

/* libzip 1.7 loses a small block if its zip_source_layered_create() finds no memory. Under a
 * sanitizer only our own allocations fail, and nothing is excused. */
static bool is_leak_of_libzip(const run_t *run, const char *growth)
{
    return !SANITIZED && strcmp(growth, "memory") == 0 &&
           strstr(run->message, "\": out of memory for reading an npz") != NULL;
}

static bool passes(run_t *run)
{
    const char *fault = NULL, *growth = "";

    for (int i = 0; i < LEAK_REPEATS && fault == NULL && growth != NULL; i++) {
        holdings_t before = holdings_now();
        fault = run_once(run);
        growth = holdings_growth(before);
    }
    if (fault == NULL && (growth == NULL || is_leak_of_libzip(run, growth)))
        return true;
    dprintf(STDERR_FILENO, "kind %d, call %ld (%s): %s%s: %s \"%s\"\n", run->kind, run->skip,
            inject_victim() != NULL ? inject_victim() : "none", fault != NULL ? "" : "it leaked ",
            fault != NULL ? fault : growth, shmds_status_name(run->status), run->message);
    return false;
}

long sweep(path_fn *path, const scene_t *scene, fault_kind_t kind, long stride)
{
    run_t run = {.path = path, .scene = scene, .kind = kind};
    bool passed = passes(&run);

    if (sample_setting("SHMDS_ALL_FAULTS", 0) != 0)
        stride = 1;
    while (inject_victim() != NULL) {
        run.skip += stride;
        passed &= passes(&run);
    }
    return passed ? run.skip / stride : -1;
}
