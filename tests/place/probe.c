/* For the jobs on virtual machines: makes one dataset, and asks the kernel about it.
 *
 *   probe create POLICY MIB    replaces the persistent dataset "placed"
 *   probe pages                checks its values; prints the percentages of a view that lie on
 *                              NUMA nodes 0 and 1, and the percentage that is in huge pages
 *   probe threads              prints the CPUs of each thread that reads batches from it
 *   probe forbid COMMAND...    runs a command without the NUMA system calls
 */
#include "base/system.h"
#include "forbid.h"
#include "place/numa.h"

#include <dirent.h>
#include <numaif.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    ROW = 4096 /* a page, whose first word is its number */
};

static void require(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "probe: %s\n", what);
        exit(1);
    }
}

static void check(shmds_status_t status)
{
    require(status == SHMDS_OK, shmds_last_error());
}

static void create(const char *policy, uint64_t rows)
{
    shmds_column_spec_t column = {sizeof column, "x", "uint8", 1, .shape = (uint64_t[]){ROW}};
    shmds_create_options_t options = {sizeof options, .lifetime = SHMDS_PERSISTENT, .numa = policy};
    shmds_dataset_t *dataset;
    shmds_buffers_t buffers;
    shmds_draft_t *draft;

    shmds_remove("placed", NULL);
    check(shmds_build("placed", rows, &column, 1, &options, &draft));
    check(shmds_draft_buffers(draft, "x", &buffers));
    for (uint64_t row = 0; row < rows; row++)
        memcpy((char *)buffers.data + row * ROW, &row, sizeof row);
    check(shmds_draft_seal(draft, &dataset));
    shmds_draft_release(draft);
    shmds_release(dataset);
}

static void print_pages(shmds_dataset_t *dataset)
{
    size_t rows = shmds_row_count(dataset), counts[2] = {0};
    const void **pages = calloc(rows, sizeof *pages);
    int *nodes = calloc(rows, sizeof *nodes);
    shmds_view_t *view;
    char text[4096];
    uint64_t huge;

    require(pages != NULL && nodes != NULL, "out of memory");
    check(shmds_view(dataset, "x", &view));
    for (uint64_t row = 0; row < rows; row++) {
        pages[row] = shmds_view_row(view, row);
        require(memcmp(pages[row], &row, sizeof row) == 0, "a row is wrong");
    }
    require(move_pages(0, rows, (void **)pages, NULL, nodes, 0) == 0, "move_pages failed");
    for (size_t row = 0; row < rows; row++) {
        require(nodes[row] == 0 || nodes[row] == 1, "a page is on neither NUMA node");
        counts[nodes[row]]++;
    }
    require(smd_read_text(text, sizeof text, "/proc/self/smaps_rollup") &&
                smd_text_field(text, "ShmemPmdMapped:", &huge),
            "cannot count huge pages");
    printf("%zu %zu %zu\n", counts[0] * 100 / rows, counts[1] * 100 / rows,
           (size_t)huge / ROW * 100 / rows);
    shmds_view_release(view);
    free(nodes);
    free(pages);
}

static void print_threads(shmds_dataset_t *dataset)
{
    shmds_batches_options_t options = {sizeof options, .threads = 1};
    const shmds_batch_t *batch;
    shmds_batches_t *batches;
    shmds_rows_t *rows;

    check(shmds_rows_all(dataset, &rows));
    check(shmds_batches(dataset, rows, 16, NULL, 0, &options, &batches));
    for (int i = 0; i < 64; i++) {
        check(shmds_batches_next(batches, &batch));
        usleep(2000); /* lets the thread start */
    }
    DIR *threads = opendir("/proc/self/task");
    require(threads != NULL, "cannot list threads");
    for (const struct dirent *entry; (entry = readdir(threads)) != NULL;) {
        pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);
        smd_set_t cpus = {0};
        if (thread != 0 && thread != getpid() &&
            sched_getaffinity(thread, sizeof cpus, (cpu_set_t *)cpus.words) == 0)
            printf("%s\n", smd_set_text(&cpus).text);
    }
    closedir(threads);
    shmds_batches_release(batches);
    shmds_rows_release(rows);
}

int main(int argc, char **argv)
{
    shmds_dataset_t *dataset;

    if (argc == 4 && strcmp(argv[1], "create") == 0) {
        create(argv[2], (strtoull(argv[3], NULL, 10) << 20) / ROW);
        return 0;
    }
    if (argc > 2 && strcmp(argv[1], "forbid") == 0)
        require(forbid_numa_calls() && execvp(argv[2], argv + 2) == 0, "cannot run the command");
    require(argc == 2, "wrong usage; see the head of probe.c");
    check(shmds_open("placed", NULL, &dataset));
    (strcmp(argv[1], "threads") == 0 ? print_threads : print_pages)(dataset);
    shmds_release(dataset);
    return 0;
}
