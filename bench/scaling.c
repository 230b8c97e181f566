/* scaling FILE: loads it, takes a stratified fold and bag by its column "y", and reads one epoch of
 * all columns. Prints the CPU seconds and the peak of private memory, in bytes. */
#include "bench.h"

#include <shmds.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static void read_epoch(shmds_dataset_t *dataset, shmds_rows_t *rows)
{
    const shmds_batch_t *batch;
    shmds_batches_t *batches;

    check(shmds_batches(dataset, rows, 256, NULL, 0, NULL, &batches));
    do
        check(shmds_batches_next(batches, &batch));
    while (batch != NULL);
    shmds_batches_release(batches);
}

static void work(const char *file, shmds_watch_t *watch)
{
    shmds_values_t y = {sizeof y, .column = "y"};
    shmds_fold_options_t folding = {sizeof folding, .seed = 1, .stratify = &y};
    shmds_bootstrap_options_t drawing = {sizeof drawing, .stratify = &y};
    shmds_rows_t *all, *train, *bag;

    check(shmds_load(NULL, &file, 1, NULL, &y.dataset));
    check(shmds_rows_all(y.dataset, &all));
    check(shmds_rows_fold(all, 0, 5, &folding, &train, NULL));
    check(shmds_rows_bootstrap(train, 1, 0, &drawing, &bag));
    read_epoch(y.dataset, bag);
    shmds_watch_sample(watch);
    shmds_rows_release(bag);
    shmds_rows_release(train);
    shmds_rows_release(all);
    shmds_release(y.dataset);
}

int main(int count, char **arguments)
{
    shmds_watch_options_t watching = {sizeof watching, .interval = 0.002};
    shmds_watch_report_t report = {.struct_size = sizeof report};
    shmds_watch_t *watch;

    if (count != 2)
        return 2;
    check(shmds_watch_start(NULL, &watching, &watch));
    clock_t start = clock();
    work(arguments[1], watch);
    double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
    check(shmds_watch_report(watch, &report, NULL));
    shmds_watch_release(watch);
    printf("%f %llu\n", seconds, (unsigned long long)report.peak_private_bytes);
    return 0;
}
