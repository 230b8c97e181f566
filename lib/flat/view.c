/* A flat view is the first of these that it can be: rows in shared memory, paged, or a copy. */
#include "dataset/view.h"

#include "base/error.h"
#include "base/options.h"
#include "base/text.h"
#include "flat/pager.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    DEFAULT_BUDGET = 32 << 20,
    DEFAULT_PASSES = 32
};

typedef struct {
    smd_content_t content;
    smd_paged_t *paged;
    void *copy;
} flat_t;

static void release(void *owner)
{
    flat_t *flat = owner;

    if (flat->paged != NULL)
        smd_pager_remove(flat->paged);
    if (flat->copy != NULL)
        munmap(flat->copy, flat->content.column.bytes);
    smd_content_close(&flat->content);
    free(flat);
}

/* This thread's last error is why it cannot be paged. */
static shmds_status_t fall_back(flat_t *flat, shmds_fallback_t fallback)
{
    const shmds_column_t *column = &flat->content.column;
    char cause[SMD_MESSAGE_SIZE];

    memcpy(cause, shmds_last_error(), strlen(shmds_last_error()) + 1);
    if (fallback == SHMDS_FALLBACK_ERROR)
        return smd_fail(SHMDS_E_UNSUPPORTED,
                        "cannot make a flat view, as %s; see shmds-inspect --doctor, or use the "
                        "fallback \"copy\"",
                        cause);
    void *copy =
        mmap(NULL, column->bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED)
        return smd_fail_errno("cannot make a copy of %s in place of a flat view",
                              SMD_SIZE(column->bytes));
    flat->copy = copy;
    madvise(copy, column->bytes, MADV_HUGEPAGE);
    SMD_TRY(smd_content_gather_all(&flat->content, copy));
    mprotect(copy, column->bytes, PROT_READ);
    smd_warn("the flat view of column \"%s\" is a private copy of %s, as %s; see shmds-inspect "
             "--doctor",
             column->name, SMD_SIZE(column->bytes), cause);
    return SHMDS_OK;
}

static shmds_status_t provide(flat_t *flat, const shmds_flat_options_t *options, const void **data)
{
    if ((*data = smd_content_in_place(&flat->content)) != NULL)
        return SHMDS_OK;
    shmds_status_t status =
        smd_pager_add(&flat->content, options->budget > 0 ? options->budget : DEFAULT_BUDGET,
                      options->passes > 0 ? options->passes : DEFAULT_PASSES, &flat->paged);
    if (status == SHMDS_E_UNSUPPORTED)
        status = fall_back(flat, options->fallback);
    *data = flat->paged != NULL ? flat->paged->data : flat->copy;
    return status;
}

shmds_status_t shmds_view_flat(shmds_dataset_t *dataset, const char *column, shmds_rows_t *rows,
                               const shmds_gather_options_t *read,
                               const shmds_flat_options_t *options, shmds_view_t **out)
{
    shmds_flat_options_t given;
    const void *data = NULL;

    SMD_REQUIRE(dataset);
    SMD_REQUIRE(column);
    SMD_REQUIRE(out);
    SMD_TRY(SMD_IMPORT(&given, options));
    if (given.fallback != SHMDS_FALLBACK_COPY && given.fallback != SHMDS_FALLBACK_ERROR)
        return smd_fail(SHMDS_E_INVALID,
                        "the fallback is %d; give SHMDS_FALLBACK_COPY or SHMDS_FALLBACK_ERROR",
                        (int)given.fallback);
    flat_t *flat = calloc(1, sizeof *flat);
    if (flat == NULL)
        return smd_fail_memory("a flat view");
    shmds_status_t status = smd_content_open(&flat->content, dataset, column, rows, read);
    if (status == SHMDS_OK)
        status = provide(flat, &given, &data);
    if (status == SHMDS_OK)
        status = smd_view_wrap(&flat->content.column, data, release, flat, out);
    if (status != SHMDS_OK)
        release(flat);
    return status;
}
