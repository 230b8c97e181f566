/* The codes of an appended category column, whose blocks may each bring labels of their own. */
#ifndef SMD_DRAFT_CODES_H
#define SMD_DRAFT_CODES_H

#include "base/dtype.h"
#include "draft/label_set.h"

/* Start with zeros. */
typedef struct {
    smd_dtype_t label_type; /* without a type until the first block */
    bool ordered;
    smd_label_set_t labels; /* those of a fixed size lack their trailing zeros */
    size_t code_size;       /* the least that holds every code, as a signed integer */
    smd_growable_t map;     /* for each label of the last block, its code in the column */
    uint64_t block_labels;

    shmds_categories_t stored; /* set by smd_codes_describe() */
    smd_growable_t padded;
} smd_codes_t;

/* Takes in a block's labels. The codes in `values` are rewritten if they widen or change. */
shmds_status_t smd_codes_join(smd_codes_t *codes, smd_growable_t *values, smd_budget_t *budget,
                              const char *column, const shmds_categories_t *given);

/* Adds that block's `count` codes to `values`. `mask` may be NULL. */
shmds_status_t smd_codes_append(const smd_codes_t *codes, smd_growable_t *values,
                                smd_budget_t *budget, const shmds_column_t *block, const void *data,
                                const uint8_t *mask, uint64_t count);

/* Instead, rewrites in place the block's codes of `old_size` bytes that are all of `values`. */
shmds_status_t smd_codes_rewrite(const smd_codes_t *codes, smd_growable_t *values,
                                 smd_budget_t *budget, size_t old_size);

/* Sets the type and the categories of the column's spec. They last until the next join. */
shmds_status_t smd_codes_describe(smd_codes_t *codes, smd_budget_t *budget,
                                  shmds_column_spec_t *spec);

void smd_codes_free(smd_codes_t *codes, smd_budget_t *budget);

/* Whether values of the two types can share a column: they differ at most in a string's width. */
bool smd_dtypes_join(const smd_dtype_t *a, const smd_dtype_t *b);

#endif
