/* From anchors that were seen in memory to copies: a *run* is a series of hits of one pattern that
 * lie close enough to belong together. */
#ifndef SMD_AUDIT_RUN_H
#define SMD_AUDIT_RUN_H

#include "audit/index.h"
#include "audit/pages.h"

typedef struct {
    uint64_t address;  /* of the anchor's span */
    uint64_t position; /* of the anchor */
    const smd_page_range_t *range;
} smd_hit_t;

typedef struct {
    smd_hit_t first, last;
    uint64_t hits;     /* 0 if no run is open */
    uint64_t distinct; /* anchors among them */
    uint64_t descents; /* hits from earlier in the column than the one before */
    uint32_t number;
    uint64_t tested_origin; /* the last address that proved not to start a whole copy */
} smd_run_t;

/* Where the copy starts, if it is the whole column. */
static inline uint64_t smd_hit_origin(const smd_form_t *form, const smd_hit_t *hit)
{
    return hit->address - hit->position * form->size;
}

bool smd_run_continues(const smd_copy_index_t *index, const smd_pattern_t *pattern,
                       const smd_run_t *run, const smd_hit_t *hit);
void smd_run_add(smd_copy_index_t *index, smd_run_t *run, smd_anchor_t *anchor,
                 const smd_hit_t *hit);

/* Ends the run, and adds it to `copies` if it is large and dense enough to be one. */
shmds_status_t smd_run_close(const smd_copy_index_t *index, const smd_pattern_t *pattern,
                             smd_run_t *run, shmds_copies_t *copies);

/* A copy in this form; `order` is its kind unless it is converted or transposed. */
shmds_copy_t smd_copy_of(const smd_form_t *form, shmds_copy_kind_t order, const char *where,
                         uint64_t address, uint64_t bytes);

#endif
