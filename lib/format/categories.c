#include "format/categories.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/options.h"
#include "base/strings.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static shmds_status_t check_offsets(const shmds_categories_t *given)
{
    if (given->offsets == NULL)
        return smd_fail(SHMDS_E_INVALID, "%s labels need `offsets`", given->dtype);
    bool rising = given->offsets[0] == 0;
    for (uint64_t i = 0; i < given->count; i++)
        rising &= given->offsets[i] <= given->offsets[i + 1];
    return rising ? SHMDS_OK : smd_fail(SHMDS_E_INVALID, "their offsets must rise from 0");
}

/* Sets the type and the sizes. */
static shmds_status_t measure(const shmds_categories_t *given, smd_label_table_t *out)
{
    SMD_TRY(smd_dtype_parse(given->dtype, &out->dtype));
    if (given->count > SHMDS_MAX_CATEGORIES)
        return smd_fail(SHMDS_E_INVALID,
                        "there are %" PRIu64 ", and the limit is %d; store the values themselves",
                        given->count, SHMDS_MAX_CATEGORIES);
    out->data_size = given->count * out->dtype.size;
    if (smd_type_is_string(out->dtype.type)) {
        out->offsets_size = (given->count + 1) * sizeof *given->offsets;
        if (given->count > 0) {
            SMD_TRY(check_offsets(given));
            out->data_size = given->offsets[given->count];
        }
    }
    if (!smd_within(out->offsets_size, out->data_size, SHMDS_MAX_LABEL_BYTES))
        return smd_fail(SHMDS_E_INVALID, "they take more than %d MiB; store the values themselves",
                        SHMDS_MAX_LABEL_BYTES >> 20);
    if (given->data == NULL && out->data_size > 0)
        return smd_fail(SHMDS_E_INVALID, "`data` is NULL");
    if (out->dtype.type != SHMDS_UTF8 || out->data_size == 0)
        return SHMDS_OK;
    uint64_t invalid = smd_strings_first_invalid(given->data, given->offsets, given->count);
    if (invalid < given->count)
        return smd_fail(SHMDS_E_INVALID,
                        "label %" PRIu64 " is not valid UTF-8; correct it, or use type binary",
                        invalid);
    return SHMDS_OK;
}

shmds_status_t smd_categories_new(const char *column, const shmds_categories_t *given,
                                  smd_label_table_t **out)
{
    smd_label_table_t head = {.references = 1};
    shmds_status_t status = SMD_IMPORT(&head.info, given);

    if (status == SHMDS_OK)
        status = measure(&head.info, &head);
    if (status != SHMDS_OK)
        return smd_fail(status, "the labels of column \"%s\": %s", column, shmds_last_error());
    smd_label_table_t *made = calloc(1, sizeof head + head.offsets_size + head.data_size);
    if (made == NULL)
        return smd_fail_memory("the labels of a column");
    memcpy(made, &head, sizeof head);
    uint8_t *data = (uint8_t *)made->storage + head.offsets_size;
    if (head.offsets_size > 0 && head.info.count > 0)
        memcpy(made->storage, head.info.offsets, head.offsets_size);
    if (head.data_size > 0)
        memcpy(data, head.info.data, head.data_size);
    made->info.dtype = made->dtype.name;
    made->info.data = data;
    made->info.offsets = head.offsets_size > 0 ? made->storage : NULL;
    *out = made;
    return SHMDS_OK;
}

typedef struct {
    const uint8_t *bytes;
    size_t size;
} label_t;

static label_t label_at(const smd_label_table_t *categories, uint64_t index)
{
    const uint8_t *data = categories->info.data;
    const uint64_t *offsets = categories->info.offsets;

    if (offsets != NULL)
        return (label_t){data + offsets[index], offsets[index + 1] - offsets[index]};
    return (label_t){data + index * categories->dtype.size, categories->dtype.size};
}

/* A slot holds a label's number plus one, or 0. Finds the slot of an equal label, or a free one. */
static uint32_t *find_slot(const smd_label_table_t *categories, uint32_t *slots, size_t count,
                           label_t label)
{
    for (size_t at = smd_hash(0, label.bytes, label.size);; at++) {
        uint32_t *slot = &slots[at & (count - 1)];

        if (*slot == 0)
            return slot;
        label_t other = label_at(categories, *slot - 1);
        if (other.size == label.size && memcmp(other.bytes, label.bytes, label.size) == 0)
            return slot;
    }
}

shmds_status_t smd_categories_check_unique(const char *column, const smd_label_table_t *categories)
{
    shmds_status_t status = SHMDS_OK;
    size_t count = 1;

    while (count < 2 * categories->info.count)
        count *= 2;
    uint32_t *slots = calloc(count, sizeof *slots);
    if (slots == NULL)
        return smd_fail_memory("the labels of a column");
    for (uint32_t i = 0; i < categories->info.count && status == SHMDS_OK; i++) {
        uint32_t *slot = find_slot(categories, slots, count, label_at(categories, i));

        if (*slot != 0)
            status = smd_fail(SHMDS_E_INVALID,
                              "labels %u and %u of column \"%s\" are equal; give each label once",
                              *slot - 1, i, column);
        *slot = i + 1;
    }
    free(slots);
    return status;
}

smd_label_table_t *smd_categories_retain(smd_label_table_t *categories)
{
    if (categories != NULL)
        categories->references++;
    return categories;
}

void smd_categories_release(smd_label_table_t *categories)
{
    if (categories != NULL && --categories->references == 0)
        free(categories);
}

bool smd_categories_equal(const smd_label_table_t *a, const smd_label_table_t *b)
{
    if (a == NULL || b == NULL)
        return a == b;
    return a->info.ordered == b->info.ordered && a->info.count == b->info.count &&
           strcmp(a->dtype.name, b->dtype.name) == 0 && a->data_size == b->data_size &&
           memcmp(a->storage, b->storage, a->offsets_size + a->data_size) == 0;
}
