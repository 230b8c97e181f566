/* The labels of a category column. They never change, and are counted, because a batch may need
 * them after its dataset has gone. */
#ifndef SMD_FORMAT_CATEGORIES_H
#define SMD_FORMAT_CATEGORIES_H

#include "base/dtype.h"

#include <stdatomic.h>

typedef struct {
    shmds_categories_t info; /* its pointers lead to the fields below */
    atomic_size_t references;
    smd_dtype_t dtype;
    uint64_t data_size, offsets_size;
    uint64_t storage[]; /* the offsets, if any, and then the data */
} smd_label_table_t;

/* Checks and copies the labels of `column`. It does not look for repeats. */
shmds_status_t smd_categories_new(const char *column, const shmds_categories_t *given,
                                  smd_label_table_t **out);
shmds_status_t smd_categories_check_unique(const char *column, const smd_label_table_t *categories);

/* These three accept NULL. */
smd_label_table_t *smd_categories_retain(smd_label_table_t *categories);
void smd_categories_release(smd_label_table_t *categories);
bool smd_categories_equal(const smd_label_table_t *a, const smd_label_table_t *b);

#endif
