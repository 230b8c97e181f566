/* The shard that the cluster's test programs make and check. Every byte follows from its row. */
#ifndef TESTS_CLUSTER_SAMPLE_H
#define TESTS_CLUSTER_SAMPLE_H

#include <shmds.h>

/* Both end the process with status 1 and the reason. */
#define CHECK(condition) ((condition) ? (void)0 : fail(#condition, __FILE__, __LINE__))
#define OK(call)         CHECK((call) == SHMDS_OK)
_Noreturn void fail(const char *condition, const char *file, int line);

void *allocate(size_t size);
double now(void);

/* Collective. Columns "32", "256" and "4096" have rows of that many bytes; "masked" and "ragged"
 * are what they say. Each rank brings `rows_each` rows. */
shmds_status_t sample_create(shmds_group_t *group, const char *name, uint64_t rows_each,
                             shmds_dataset_t **out);
/* Only "4096", built in place. Without a group it is whole on this host. */
shmds_status_t sample_build(shmds_group_t *group, const char *name, uint64_t rows,
                            shmds_dataset_t **out);

typedef enum {
    ANY_ROWS,
    LOCAL_ROWS,
    REMOTE_ROWS
} row_kind_t;

/* Random rows, with repeats. Free them. */
uint64_t *sample_draw(const shmds_dataset_t *dataset, row_kind_t kind, size_t count, uint64_t seed);

/* The column whose rows have `size` bytes. */
const char *sample_column(size_t size);
uint64_t sample_word(size_t size, uint64_t row, uint64_t index);
void sample_verify(size_t size, const uint64_t *rows, size_t count, const uint64_t *values);
/* Gathers, and verifies unless the gather fails. */
shmds_status_t sample_read(shmds_dataset_t *dataset, size_t size, const uint64_t *rows,
                           size_t count);
shmds_status_t sample_read_random(shmds_dataset_t *dataset, size_t size, row_kind_t kind,
                                  size_t count, uint64_t seed);
void sample_read_masked(shmds_dataset_t *dataset, const uint64_t *rows, size_t count);
void sample_read_ragged(shmds_dataset_t *dataset, const uint64_t *rows, size_t count);

shmds_stats_t sample_stats(shmds_dataset_t *dataset);

#endif
