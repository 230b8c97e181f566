/* The timed parts of the cases "watch" and "search", each of which prints its figures on a line,
 * and the holders for the case "inspector". */
#include "bench.h"

#include <shmds.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)

static uint64_t draw(uint64_t *state)
{
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return *state >> 32;
}

static void fill(float *values, size_t size, uint64_t seed)
{
    for (size_t i = 0; i < size / sizeof *values; i++)
        values[i] = (float)draw(&seed) * 0x1p-32f;
}

typedef struct {
    shmds_dataset_t *dataset;
    const char *values;
    size_t size, row_size;
} data_t;

static data_t make_data(size_t size, uint64_t width)
{
    shmds_column_spec_t spec = {sizeof spec, "X", "float32", .ndim = 1, .shape = &width};
    data_t data = {.size = size, .row_size = width * sizeof(float)};
    shmds_buffers_t buffers;
    shmds_draft_t *draft;
    shmds_view_t *view;

    check(shmds_build(NULL, size / data.row_size, &spec, 1, NULL, &draft));
    check(shmds_draft_buffers(draft, "X", &buffers));
    fill(buffers.data, size, 1);
    check(shmds_draft_seal(draft, &data.dataset));
    shmds_draft_release(draft);
    check(shmds_view(data.dataset, "X", &view));
    data.values = shmds_view_data(view);
    shmds_view_release(view);
    return data;
}

static void *block_new(size_t size)
{
    void *block = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    require(block != MAP_FAILED, "mmap");
    return block;
}

static void *draw_rows(const data_t *data, char *out, size_t size, uint64_t seed)
{
    for (size_t at = 0; at < size; at += data->row_size)
        memcpy(out + at,
               data->values + draw(&seed) % (data->size / data->row_size) * data->row_size,
               data->row_size);
    return out;
}

/* The peer of the search: it adds up every word. `count` is a multiple of 4. */
static uint64_t add_words(const uint64_t *words, size_t count)
{
    uint64_t sums[4] = {0};

    for (size_t i = 0; i < count; i += 4)
        for (size_t j = 0; j < 4; j++)
            sums[j] += words[i + j];
    return sums[0] + sums[1] + sums[2] + sums[3];
}

/* Seconds for a search, seconds to read the same memory, and the size reported for the copy. */
static void time_search(size_t dataset_size, uint64_t width, size_t private_size, size_t copy_size)
{
    data_t data = make_data(dataset_size, width);
    char *memory = block_new(private_size);
    double best = 1e9, best_read = 1e9;
    uint64_t found = 0;

    fill((float *)memory, private_size, 2);
    draw_rows(&data, memory + (private_size - copy_size) / 2, copy_size, 3);
    uint64_t sum = add_words((const uint64_t *)memory, private_size / 8);
    for (int round = 0; round < 3; round++) {
        shmds_copies_t *copies;
        double start = now();

        check(shmds_find_copies(data.dataset, NULL, &copies));
        double seconds = now() - start;
        best = seconds < best ? seconds : best;
        require(shmds_copies_count(copies) == 1, "the search must find the one copy");
        found = shmds_copies_at(copies, 0)->bytes;
        shmds_copies_release(copies);

        start = now();
        require(add_words((const uint64_t *)memory, private_size / 8) == sum, "the memory changed");
        seconds = now() - start;
        best_read = seconds < best_read ? seconds : best_read;
    }
    printf("%g %g %llu\n", best, best_read, (unsigned long long)found);
}

static shmds_watch_t *start_watch(const data_t *data)
{
    shmds_watch_options_t options = {sizeof options, .limit_bytes = data->size / 10};
    shmds_watch_t *watch;

    check(shmds_watch_start(data->dataset, &options, &watch));
    return watch;
}

static double time_batches(const data_t *data, char *batch, bool watched)
{
    double start = now();
    shmds_watch_t *watch = watched ? start_watch(data) : NULL;

    for (uint64_t step = 0; step < 2000; step++)
        draw_rows(data, batch, MIB / 4, step);
    if (watched)
        check(shmds_watch_stop(watch));
    shmds_watch_release(watch);
    return now() - start;
}

/* For each round: seconds without a watch, seconds with one, and its thread's CPU seconds. */
static void time_watch(size_t rounds)
{
    data_t data = make_data(256 * MIB, 64);
    char *batch = block_new(MIB);

    for (size_t round = 0; round < rounds; round++) {
        double plain = time_batches(&data, batch, false);
        double others = seconds_on(CLOCK_PROCESS_CPUTIME_ID) - seconds_on(CLOCK_THREAD_CPUTIME_ID);
        double watched = time_batches(&data, batch, true);

        printf("%g %g %g\n", plain, watched,
               seconds_on(CLOCK_PROCESS_CPUTIME_ID) - seconds_on(CLOCK_THREAD_CPUTIME_ID) - others);
    }
}

/* For copies of a quarter of the dataset that are kept ever longer: the seconds from the first
 * byte to the free, and the verdict. */
static void time_peaks(void)
{
    data_t data = make_data(64 * MIB, 64);

    for (unsigned kept_us = 0; kept_us <= 128000; kept_us = kept_us > 0 ? 2 * kept_us : 1000) {
        for (int round = 0; round < 5; round++) {
            shmds_watch_t *watch = start_watch(&data);
            double start = now();
            void *copy = memcpy(block_new(data.size / 4), data.values, data.size / 4);

            usleep(kept_us);
            munmap(copy, data.size / 4);
            double lasted = now() - start;
            printf("%u %g %s\n", kept_us, lasted, shmds_status_name(shmds_watch_stop(watch)));
            shmds_watch_release(watch);
        }
    }
}

/* Each holder keeps `each` of the datasets. All end when standard input does. */
static void hold(size_t datasets, size_t holders, size_t each)
{
    shmds_column_spec_t spec = {sizeof spec, "x", "uint8", .data = "row"};
    shmds_dataset_t **all = calloc(datasets, sizeof *all);
    struct rlimit files;
    int ready[2];
    char byte = 0;

    require(all != NULL && getrlimit(RLIMIT_NOFILE, &files) == 0 && pipe(ready) == 0, "setup");
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    for (size_t i = 0; i < datasets; i++)
        check(shmds_create(NULL, 3, &spec, 1, NULL, &all[i]));
    size_t holder = 1;
    while (holder < holders && fork() != 0)
        holder++;
    for (size_t i = each; i < datasets && holder < holders; i++)
        shmds_release(all[(holder * each + i) % datasets]);
    close(ready[1]);
    if (holder == holders && read(ready[0], &byte, 1) == 0)
        require(puts("ready") > 0 && fflush(stdout) == 0, "writing");
    while (read(STDIN_FILENO, &byte, 1) > 0)
        continue;
    if (holder < holders)
        _exit(0);
    while (wait(NULL) > 0)
        continue;
    free(all);
}

int main(int argc, char **argv)
{
    size_t numbers[4] = {0};

    for (int i = 2; i < argc && i < 6; i++)
        numbers[i - 2] = strtoull(argv[i], NULL, 10);
    if (argc == 6 && strcmp(argv[1], "search") == 0)
        time_search(numbers[0], numbers[1], numbers[2], numbers[3]);
    else if (argc == 3 && strcmp(argv[1], "watch") == 0)
        time_watch(numbers[0]);
    else if (argc == 2 && strcmp(argv[1], "peaks") == 0)
        time_peaks();
    else if (argc == 5 && strcmp(argv[1], "hold") == 0)
        hold(numbers[0], numbers[1], numbers[2]);
    else
        require(false, "see bench/cases for the arguments");
    return 0;
}
