#include "audit/copies.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/list.h"

#include <string.h>

enum {
    MOST_COPIES = 4096 /* a watch may run for weeks; past this, the smallest is dropped */
};

struct shmds_copies {
    size_t count;
    shmds_copy_t **items; /* largest first; each is one allocation with its strings */
};

const char *shmds_copy_kind_name(shmds_copy_kind_t kind)
{
    static const char *const names[] = {"whole",      "subset",  "reordered", "converted",
                                        "transposed", "written", "duplicate"};

    return (size_t)kind < SMD_COUNT(names) ? names[kind] : "unknown";
}

shmds_status_t smd_copies_new(shmds_copies_t **out)
{
    *out = calloc(1, sizeof **out);
    return *out != NULL ? SHMDS_OK : smd_fail_memory("a list of copies");
}

static shmds_copy_t *duplicate(const shmds_copy_t *copy)
{
    shmds_copy_t *item =
        malloc(sizeof *item + strlen(copy->column) + strlen(copy->dtype) + strlen(copy->where) + 3);

    if (item == NULL)
        return NULL;
    char *column = (char *)(item + 1);
    char *dtype = stpcpy(column, copy->column) + 1;
    char *where = stpcpy(dtype, copy->dtype) + 1;
    stpcpy(where, copy->where);
    *item = (shmds_copy_t){column, dtype, where, copy->kind, copy->address, copy->bytes};
    return item;
}

static bool is_same_copy(const shmds_copy_t *a, const shmds_copy_t *b)
{
    uint64_t start = smd_max(a->address, b->address);
    uint64_t end = smd_min(a->address + a->bytes, b->address + b->bytes);

    /* A copy that is still being made is a subset, and later whole. */
    bool alike =
        a->kind == b->kind || (a->kind <= SHMDS_COPY_SUBSET && b->kind <= SHMDS_COPY_SUBSET);

    return alike && a->kind != SHMDS_COPY_DUPLICATE && start < end &&
           2 * (end - start) > smd_min(a->bytes, b->bytes) && strcmp(a->column, b->column) == 0 &&
           strcmp(a->dtype, b->dtype) == 0;
}

static void drop(shmds_copies_t *copies, size_t index)
{
    free(copies->items[index]);
    copies->count--;
    memmove(copies->items + index, copies->items + index + 1,
            (copies->count - index) * sizeof *copies->items);
}

shmds_status_t smd_copies_add(shmds_copies_t *copies, const shmds_copy_t *copy)
{
    size_t at = 0;

    for (; at < copies->count && copies->items[at]->bytes >= copy->bytes; at++)
        if (is_same_copy(copies->items[at], copy))
            return SHMDS_OK;
    shmds_copy_t **items = smd_list_grow(copies->items, copies->count, sizeof *items);
    if (items == NULL)
        return smd_fail_memory("a list of copies");
    copies->items = items;
    shmds_copy_t *item = duplicate(copy);
    if (item == NULL)
        return smd_fail_memory("a list of copies");
    memmove(items + at + 1, items + at, (copies->count++ - at) * sizeof *items);
    items[at] = item;
    for (size_t i = copies->count - 1; i > at; i--)
        if (is_same_copy(items[i], copy))
            drop(copies, i);
    if (copies->count > MOST_COPIES)
        drop(copies, MOST_COPIES);
    return SHMDS_OK;
}

shmds_status_t smd_copies_merge(shmds_copies_t *copies, const shmds_copies_t *more)
{
    for (size_t i = 0; i < more->count; i++)
        SMD_TRY(smd_copies_add(copies, more->items[i]));
    return SHMDS_OK;
}

uint64_t smd_copies_bytes(const shmds_copies_t *copies)
{
    uint64_t bytes = 0;

    for (size_t i = 0; i < copies->count; i++)
        bytes += copies->items[i]->bytes;
    return bytes;
}

size_t shmds_copies_count(const shmds_copies_t *copies)
{
    return copies != NULL ? copies->count : 0;
}

const shmds_copy_t *shmds_copies_at(const shmds_copies_t *copies, size_t index)
{
    return index < shmds_copies_count(copies) ? copies->items[index] : NULL;
}

void shmds_copies_release(shmds_copies_t *copies)
{
    if (copies == NULL)
        return;
    for (size_t i = 0; i < copies->count; i++)
        free(copies->items[i]);
    free(copies->items);
    free(copies);
}
