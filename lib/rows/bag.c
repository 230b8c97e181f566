/* Draws with replacement. */
#include "rows/step.h"

static shmds_status_t check_plan(const shmds_rows_t *from, const smd_bag_plan_t *plan, bool indexed)
{
    if (from->count == 0 && plan->size > 0)
        return smd_fail(SHMDS_E_INVALID,
                        "cannot draw %" PRIu64 " rows from an empty selection; check its filters",
                        plan->size);
    if (plan->block > 1 && indexed)
        return smd_fail(SHMDS_E_INVALID, "a bootstrap of moving blocks cannot have strata or "
                                         "weights; leave out one or the other");
    if (plan->block > from->count && plan->size > 0)
        return smd_fail(SHMDS_E_INVALID,
                        "a block of %" PRIu64 " rows is longer than the selection, of %" PRIu64
                        "; use a shorter one",
                        plan->block, from->count);
    return SHMDS_OK;
}

shmds_status_t smd_step_bag(shmds_rows_t *from, const smd_bag_plan_t *plan, smd_index_t *index,
                            shmds_rows_t **out)
{
    shmds_rows_t *bag;

    SMD_TRY(check_plan(from, plan, index != NULL));
    SMD_TRY(smd_step_new(from, SMD_STEP_BAG, plan->size, SMD_MAY_REPEAT, &bag));
    bag->random.stream = (smd_random_stream_t){plan->seed, plan->member, SMD_FOR_BOOTSTRAP};
    bag->random.block = smd_max(plan->block, 1);
    bag->random.index = smd_index_retain(index);
    if (index != NULL)
        smd_permutation_init(&bag->random.order, plan->size,
                             (smd_random_stream_t){plan->seed, plan->member, SMD_FOR_STRATA});
    *out = bag;
    return SHMDS_OK;
}

shmds_status_t smd_rows_bootstrap(shmds_rows_t *from, const smd_bag_plan_t *plan,
                                  shmds_rows_t **out)
{
    bool indexed = plan->strata != NULL || plan->weights != NULL;
    smd_index_t *index = NULL;

    SMD_TRY(check_plan(from, plan, indexed));
    if (indexed && from->count > 0)
        SMD_TRY(smd_index_build(from, plan, &index));
    shmds_status_t status = smd_step_bag(from, plan, index, out);
    smd_index_release(index);
    return status;
}

shmds_status_t shmds_rows_redraw(shmds_rows_t *bag, uint64_t seed, uint64_t member,
                                 shmds_rows_t **out)
{
    SMD_REQUIRE(bag);
    SMD_REQUIRE(out);
    if (bag->step != SMD_STEP_BAG)
        return smd_fail(SHMDS_E_INVALID,
                        "only a bag can be redrawn; pass the result of shmds_rows_bootstrap");
    smd_bag_plan_t plan = {
        .seed = seed, .member = member, .size = bag->count, .block = bag->random.block};
    return smd_step_bag(bag->parent, &plan, bag->random.index, out);
}

static void map_plain(const shmds_rows_t *bag, uint64_t *draws, size_t count)
{
    smd_words_t words = smd_words(bag->random.stream);

    for (size_t i = 0; i < count; i++)
        draws[i] = smd_below(smd_word(&words, draws[i]), bag->parent->count);
}

static void map_blocks(const shmds_rows_t *bag, uint64_t *draws, size_t count)
{
    smd_words_t words = smd_words(bag->random.stream);
    uint64_t block = bag->random.block, starts = bag->parent->count - block + 1;

    for (size_t i = 0; i < count; i++)
        draws[i] = smd_below(smd_word(&words, draws[i] / block), starts) + draws[i] % block;
}

/* Spreading the draws evenly over the slots gives each stratum its share. They are permuted first,
 * or a batch would hold one stratum only. */
static void find_slots(const shmds_rows_t *bag, const uint64_t *draws, size_t count, uint64_t *out)
{
    uint64_t slots = bag->parent->count;

    memcpy(out, draws, count * sizeof *out);
    smd_permute(&bag->random.order, out, count);
    if (slots != bag->count)
        for (size_t i = 0; i < count; i++)
            out[i] = (uint64_t)(((__uint128_t)out[i] * slots + slots / 2) / bag->count);
}

static void map_indexed(const shmds_rows_t *bag, uint64_t *draws, size_t count)
{
    smd_words_t words = smd_words(bag->random.stream);
    const smd_index_t *index = bag->random.index;
    uint64_t slots[SMD_ROWS_BLOCK];

    if (index->strata > 1)
        find_slots(bag, draws, count, slots);
    else
        memset(slots, 0, count * sizeof *slots);
    for (size_t i = 0; i < count; i++)
        draws[i] = smd_word(&words, draws[i]);
    smd_index_draw(index, slots, draws, count);
}

void smd_bag_map(const shmds_rows_t *bag, uint64_t *positions, size_t count)
{
    if (bag->random.index != NULL)
        map_indexed(bag, positions, count);
    else if (bag->random.block > 1)
        map_blocks(bag, positions, count);
    else
        map_plain(bag, positions, count);
}

__attribute__((flatten)) static void fill_quads(smd_random_stream_t stream, uint64_t limit,
                                                uint64_t first, size_t quads, uint64_t *out)
{
    for (size_t quad = 0; quad < quads; quad++) {
        philox4x64_ctr_t words = smd_random_stream_quad(stream, first + quad);

#pragma GCC unroll 4
        for (size_t i = 0; i < 4; i++)
            out[4 * quad + i] = smd_below(words.v[i], limit);
    }
}

void smd_bag_fill(const shmds_rows_t *bag, uint64_t first, size_t count, uint64_t *out)
{
    size_t done = smd_rows_is_plain_bag(bag) && first % 4 == 0 ? count - count % 4 : 0;

    fill_quads(bag->random.stream, bag->parent->count, first / 4, done / 4, out);
    for (size_t i = done; i < count; i++)
        out[i] = first + i;
    smd_bag_map(bag, out + done, count - done);
}
