#include "audit/run.h"

#include "audit/copies.h"

enum {
    /* A run ends at a gap of this many times the mean. The gaps between hits are distributed about
     * exponentially, so a real copy almost never has one that long. */
    LONGEST_GAP = 24,
    /* Unrelated data can hold some of our rows by chance. So a run is a copy only if it has this
     * many different anchors, and its mean gap is at most this many times that of a true copy. */
    FEWEST_DISTINCT = 8,
    LARGEST_GAP_RATIO = 3
};

/* Bytes from one hit to the next, in a true copy. */
static uint64_t mean_gap(const smd_copy_index_t *index, const smd_pattern_t *pattern)
{
    return smd_form_bytes(&pattern->form) / pattern->anchor_count * index->stride;
}

static uint64_t private_bytes_below(const smd_hit_t *hit)
{
    return hit->range->before + (hit->address - hit->range->start);
}

/* Whether the hits are as far apart as they would be in one whole copy. Then they belong together
 * even across a long gap, since zeros have no anchors. A transpose may also permute the axes of a
 * row, which moves whole lines. */
static bool fit_one_copy(const smd_form_t *form, const smd_hit_t *a, const smd_hit_t *b)
{
    int64_t drift = (int64_t)(smd_hit_origin(form, b) - smd_hit_origin(form, a));

    if (!form->transposed)
        return drift == 0;
    return drift % (int64_t)(form->line * form->size) == 0 &&
           b->address - a->address < smd_form_bytes(form);
}

bool smd_run_continues(const smd_copy_index_t *index, const smd_pattern_t *pattern,
                       const smd_run_t *run, const smd_hit_t *hit)
{
    uint64_t longest = LONGEST_GAP * mean_gap(index, pattern) + index->stride * SMD_BLOCK;

    return run->hits > 0 && ((hit->range->region == run->last.range->region &&
                              hit->range->where == run->last.range->where &&
                              hit->address <= run->last.address + longest) ||
                             fit_one_copy(&pattern->form, &run->last, hit));
}

void smd_run_add(smd_copy_index_t *index, smd_run_t *run, smd_anchor_t *anchor,
                 const smd_hit_t *hit)
{
    if (run->hits == 0)
        *run = (smd_run_t){.first = *hit, .last = *hit, .number = ++index->runs};
    run->hits++;
    run->distinct += anchor->run != run->number;
    run->descents += hit->position < run->last.position;
    run->last = *hit;
    anchor->run = run->number;
}

shmds_copy_t smd_copy_of(const smd_form_t *form, shmds_copy_kind_t order, const char *where,
                         uint64_t address, uint64_t bytes)
{
    return (shmds_copy_t){
        .column = form->column->name,
        .dtype = form->converted ? smd_type_name(form->type) : form->column->info.dtype,
        .where = where,
        .kind = form->transposed  ? SHMDS_COPY_TRANSPOSED
                : form->converted ? SHMDS_COPY_CONVERTED
                                  : order,
        .address = address,
        .bytes = bytes,
    };
}

shmds_status_t smd_run_close(const smd_copy_index_t *index, const smd_pattern_t *pattern,
                             smd_run_t *run, shmds_copies_t *copies)
{
    uint64_t hits = run->hits;

    run->hits = 0;
    if (hits == 0 || run->distinct < FEWEST_DISTINCT || run->last.address <= run->first.address)
        return SHMDS_OK;
    uint64_t between = private_bytes_below(&run->last) - private_bytes_below(&run->first);
    uint64_t gap = between / (hits - 1);
    uint64_t bytes = between + 2 * gap; /* the copy reaches about a gap past either end */
    if (bytes < index->min_bytes || gap > LARGEST_GAP_RATIO * mean_gap(index, pattern))
        return SHMDS_OK;
    shmds_copy_kind_t order = run->descents > hits / 8 ? SHMDS_COPY_REORDERED : SHMDS_COPY_SUBSET;
    shmds_copy_t copy =
        smd_copy_of(&pattern->form, order, run->first.range->where, run->first.address, bytes);
    return smd_copies_add(copies, &copy);
}
