/* A dataset whose every value can be checked, for the suites that are about something else. */
#ifndef TESTS_SUPPORT_DATASETS_H
#define TESTS_SUPPORT_DATASETS_H

#include <shmds.h>

/* One uint64 column, "x", in which row i holds salt + i. */
shmds_status_t counting_create(const char *name, uint64_t rows, uint64_t salt,
                               const shmds_create_options_t *options, shmds_dataset_t **out);
/* Defines and fills such a column in the draft of an open-or-create. */
shmds_status_t counting_define(shmds_draft_t *draft, uint64_t rows, uint64_t salt);
bool counting_is_intact(shmds_dataset_t *dataset, uint64_t salt);

/* Where a name of the default namespace has its segment. Valid until the next call. */
const char *segment_path(const char *name);

/* Polls a flag in shared_alloc() memory until it reaches `value`; false after a minute. */
bool await_count(_Atomic int *counter, int value);

#endif
