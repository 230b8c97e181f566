#include "build/draft.h"

#include "base/error.h"
#include "base/fork.h"
#include "base/options.h"
#include "build/columns.h"
#include "dataset/dataset.h"
#include "segment/reap.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

shmds_status_t smd_draft_prepare(const char *name, const shmds_create_options_t *given,
                                 shmds_create_options_t *options, smd_name_t *resolved)
{
    SMD_TRY(SMD_IMPORT(options, given));
    if (options->lifetime != SHMDS_HELD && options->lifetime != SHMDS_PERSISTENT)
        return smd_fail(SHMDS_E_INVALID, "lifetime %d is neither SHMDS_HELD nor SHMDS_PERSISTENT",
                        (int)options->lifetime);
    if (options->group == NULL && (options->layout != SHMDS_SINGLE || options->balance))
        return smd_fail(SHMDS_E_INVALID, "a layout or balance needs a group; pass one");
    if (options->group != NULL)
        return smd_fail(SHMDS_E_UNSUPPORTED, "this build cannot make a dataset in a group");
    SMD_TRY(smd_name_resolve(name, options->name_space, resolved));
    smd_sweep(resolved);
    return SHMDS_OK;
}

shmds_status_t smd_draft_claim(const smd_name_t *name, const char *key,
                               const shmds_create_options_t *options, shmds_draft_t **out)
{
    shmds_draft_t *draft = calloc(1, sizeof *draft);

    if (draft == NULL || (draft->key = strdup(key)) == NULL) {
        free(draft);
        return smd_fail_memory("a draft");
    }
    draft->references = 1;
    draft->progress = options->progress;
    shmds_status_t status = smd_policy_choose(options->numa, &draft->policy);
    if (status == SHMDS_OK)
        status = smd_segment_claim(name, options->lifetime, &draft->segment);
    if (draft->segment == NULL) {
        shmds_draft_release(draft);
        draft = NULL;
    }
    SMD_TRY(status);
    *out = draft;
    return SHMDS_OK;
}

static shmds_status_t plan_copies(const smd_policy_t *policy, smd_copies_t *copies)
{
    bool mirrored = policy->kind == SMD_POLICY_MIRROR;

    if (mirrored && policy->node_count > SMD_MAX_COPIES)
        return smd_fail(SHMDS_E_UNSUPPORTED,
                        "\"mirror\" keeps at most %d copies, but there are %u NUMA nodes; use "
                        "\"auto\", or fewer NUMA nodes",
                        SMD_MAX_COPIES, policy->node_count);
    *copies =
        (smd_copies_t){.policy = policy->kind, .copy_count = mirrored ? policy->node_count : 1};
    for (uint32_t copy = 0; copy < copies->copy_count; copy++)
        copies->copy_nodes[copy] =
            policy->kind == SMD_POLICY_AUTO ? UINT32_MAX : policy->nodes[copy];
    return SHMDS_OK;
}

shmds_status_t smd_draft_reserve(shmds_draft_t *draft, smd_plan_t plan)
{
    smd_policy_t *policy = &draft->policy;
    smd_layout_t *layout;

    plan.key = draft->key;
    SMD_TRY(plan_copies(policy, &plan.copies));
    SMD_TRY(smd_layout_plan(&plan, &layout));
    SMD_TRY(smd_segment_extend(draft->segment, layout, &draft->mapping));
    draft->mapping_size = layout->data_end;
    draft->range = plan.resident;

    SMD_TRY(smd_policy_check_room(policy, draft->segment->name.name, layout->copy_size));
    for (uint32_t copy = 0; copy < layout->copies.copy_count; copy++)
        SMD_TRY(smd_policy_apply(policy, copy,
                                 draft->mapping + layout->data_offset + copy * layout->copy_size,
                                 layout->copy_size));
    layout->copies.refused = policy->refused;
    bool interleaved =
        policy->kind == SMD_POLICY_AUTO && !policy->refused && policy->node_count > 1;
    return smd_segment_reserve(draft->segment, draft->mapping, interleaved ? policy->node_count : 1,
                               &draft->progress);
}

shmds_buffers_t smd_draft_column(const shmds_draft_t *draft, size_t index)
{
    const smd_layout_t *layout = draft->segment->layout;
    const smd_column_t *column = &layout->columns[index];
    uint8_t *mask = draft->mapping + smd_layout_offset(layout, 0, column, SMD_MASK);
    uint8_t *offsets = draft->mapping + smd_layout_offset(layout, 0, column, SMD_OFFSETS);

    return (shmds_buffers_t){.data =
                                 draft->mapping + smd_layout_offset(layout, 0, column, SMD_VALUES),
                             .mask = column->info.masked ? mask : NULL,
                             .offsets = column->info.ragged ? (uint64_t *)offsets : NULL};
}

static shmds_status_t check_open(const shmds_draft_t *draft, bool defined)
{
    if (draft->finished)
        return smd_fail(SHMDS_E_INVALID, "the draft has already been sealed or discarded");
    if (defined && draft->mapping == NULL)
        return smd_fail(SHMDS_E_INVALID, "the draft has no columns; call shmds_draft_define first");
    if (!defined && draft->segment->layout != NULL)
        return smd_fail(SHMDS_E_INVALID, "the draft's columns have already been defined");
    return SHMDS_OK;
}

shmds_status_t shmds_draft_define(shmds_draft_t *draft, uint64_t rows,
                                  const shmds_column_spec_t *columns, size_t count)
{
    shmds_column_spec_t *specs;

    SMD_REQUIRE(draft);
    SMD_TRY(check_open(draft, false));
    SMD_TRY(smd_columns_import(columns, count, rows, &specs));
    shmds_status_t status = smd_draft_reserve(
        draft,
        (smd_plan_t){.rows = rows, .resident = {0, rows}, .columns = specs, .column_count = count});
    for (size_t i = 0; i < count && status == SHMDS_OK; i++)
        status = smd_column_copy(&draft->segment->layout->columns[i], smd_draft_column(draft, i),
                                 &specs[i], &draft->progress);
    free(specs);
    if (status != SHMDS_OK)
        shmds_draft_discard(draft);
    return status;
}

shmds_status_t shmds_draft_buffers(shmds_draft_t *draft, const char *column, shmds_buffers_t *out)
{
    const smd_column_t *found;

    SMD_REQUIRE(draft);
    SMD_REQUIRE(column);
    SMD_REQUIRE(out);
    SMD_TRY(check_open(draft, true));
    const smd_layout_t *layout = draft->segment->layout;
    SMD_TRY(smd_layout_column(layout, draft->segment->name.name, column, &found));
    draft->lent = true;
    *out = smd_draft_column(draft, (size_t)(found - layout->columns));
    return SHMDS_OK;
}

shmds_range_t shmds_draft_range(const shmds_draft_t *draft)
{
    return draft != NULL ? draft->range : (shmds_range_t){0};
}

/* Ends this process's write access. Pointers that were lent stay valid: they lead to a
 * copy-on-write mapping of `fd`, or to zeros if that is -1. */
static shmds_status_t withdraw_mapping(shmds_draft_t *draft, int fd)
{
    int flags = MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE | (fd < 0 ? MAP_ANONYMOUS : 0);

    if (draft->mapping == NULL)
        return SHMDS_OK;
    if (!draft->lent) {
        munmap(draft->mapping, draft->mapping_size);
        draft->mapping = NULL;
    } else if (mmap(draft->mapping, draft->mapping_size, PROT_READ | PROT_WRITE, flags, fd, 0) ==
               MAP_FAILED) {
        return smd_fail_errno("cannot make a draft's buffers private");
    }
    return SHMDS_OK;
}

static shmds_status_t complete(shmds_draft_t *draft)
{
    const smd_layout_t *layout = draft->segment->layout;
    uint8_t *first = draft->mapping + layout->data_offset;

    for (size_t i = 0; i < layout->column_count; i++)
        SMD_TRY(smd_column_settle(&layout->columns[i], layout->resident.count,
                                  smd_draft_column(draft, i), &draft->progress));
    for (uint32_t copy = 1; copy < layout->copies.copy_count; copy++)
        SMD_TRY(smd_copy(first + copy * layout->copy_size, first, layout->copy_size, "mirroring",
                         &draft->progress));
    SMD_TRY(withdraw_mapping(draft, draft->segment->fd));
    return smd_segment_seal(draft->segment);
}

shmds_status_t shmds_draft_seal(shmds_draft_t *draft, shmds_dataset_t **out)
{
    SMD_REQUIRE(draft);
    SMD_REQUIRE(out);
    SMD_TRY(check_open(draft, true));
    if (draft->segment->maker != smd_fork_generation())
        return smd_fail(SHMDS_E_INVALID, "a forked child may fill a draft, but not seal it");
    shmds_status_t status = complete(draft);
    if (status != SHMDS_OK) {
        shmds_draft_discard(draft);
        return status;
    }
    draft->finished = true;
    return smd_dataset_adopt(smd_segment_retain(draft->segment), out);
}

void shmds_draft_discard(shmds_draft_t *draft)
{
    if (draft == NULL || draft->finished)
        return;
    draft->finished = true;
    withdraw_mapping(draft, -1);
    smd_segment_release(draft->segment);
    draft->segment = NULL;
}

shmds_draft_t *shmds_draft_retain(shmds_draft_t *draft)
{
    if (draft != NULL)
        draft->references++;
    return draft;
}

void shmds_draft_release(shmds_draft_t *draft)
{
    if (draft == NULL || --draft->references > 0)
        return;
    if (draft->mapping != NULL)
        munmap(draft->mapping, draft->mapping_size);
    smd_segment_release(draft->segment);
    free(draft->key);
    free(draft);
}
