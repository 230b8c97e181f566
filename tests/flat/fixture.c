#include "flat/fixture.h"

#include "flat/region.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

void flat_enter(void)
{
    int fd;

    if (smd_faults_open(&fd, NULL) != SHMDS_OK)
        cr_skip_test("this kernel or container does not allow userfaultfd");
    close(fd);
    sandbox_enter();
}

sample_t sample_make(uint64_t rows, uint64_t row_size, const shmds_flat_options_t *options)
{
    sample_t sample = {.size = rows * row_size, .expected = malloc(rows * row_size)};
    uint8_t *stored = malloc(sample.size + sizeof(uint64_t));
    shmds_column_spec_t column = {sizeof column, "X", "uint8", 1, &row_size, .data = stored};
    uint64_t state = rows, row;
    shmds_rows_t *all;

    CHILD_CHECK(stored != NULL && sample.expected != NULL);
    for (size_t at = 0; at < sample.size; at += sizeof(uint64_t))
        memcpy(stored + at, &(uint64_t){next_random(&state) | 0x0101010101010101}, 8);
    CHILD_CHECK(shmds_create("sample", rows, &column, 1, NULL, &sample.dataset) == SHMDS_OK);
    CHILD_CHECK(shmds_rows_all(sample.dataset, &all) == SHMDS_OK);
    CHILD_CHECK(shmds_rows_bootstrap(all, 1, 0, NULL, &sample.bag) == SHMDS_OK);
    for (uint64_t i = 0; i < rows; i++) {
        CHILD_CHECK(shmds_rows_at(sample.bag, i, 1, &row) == SHMDS_OK);
        memcpy(sample.expected + i * row_size, stored + row * row_size, row_size);
    }
    CHILD_CHECK(shmds_view_flat(sample.dataset, "X", sample.bag, NULL, options, &sample.view) ==
                SHMDS_OK);
    sample.data = shmds_view_data(sample.view);
    shmds_rows_release(all);
    free(stored);
    return sample;
}

bool sample_is_right(const sample_t *sample)
{
    return memcmp(sample->data, sample->expected, sample->size) == 0;
}

void sample_free(sample_t *sample)
{
    shmds_view_release(sample->view);
    shmds_rows_release(sample->bag);
    shmds_release(sample->dataset);
    free(sample->expected);
}

size_t resident_bytes(const sample_t *sample)
{
    size_t page = (size_t)getpagesize(), pages = (sample->size + page - 1) / page, bytes = 0;
    unsigned char *present = malloc(pages);

    CHILD_CHECK(present != NULL && mincore((void *)sample->data, sample->size, present) == 0);
    for (size_t i = 0; i < pages; i++)
        bytes += (present[i] & 1) * page;
    free(present);
    return bytes;
}

_Atomic int warning_count;

static void count(void *context, const char *message)
{
    (void)context, (void)message;
    warning_count++;
}

void count_warnings(void)
{
    shmds_set_log(count, NULL);
}
