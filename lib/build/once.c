#include "build/once.h"

#include "base/error.h"
#include "base/wait.h"
#include "dataset/dataset.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static shmds_status_t check_match(const smd_segment_t *segment, const char *key,
                                  shmds_lifetime_t lifetime)
{
    static const char fix[] = "use another name or namespace, or remove it";
    const char *name = segment->name.name, *stored = segment->layout->key;

    if (strcmp(stored, key) == 0) {
        if (lifetime == SHMDS_HELD || segment->header.lifetime == SHMDS_PERSISTENT)
            return SHMDS_OK;
        return smd_fail(SHMDS_E_CONFLICT, "\"%s\" exists, but is not persistent; %s", name, fix);
    }
    if (starts_with(stored, SMD_KEY_FROM_CALLER))
        return smd_fail(SHMDS_E_CONFLICT, "\"%s\" holds other data, made under key \"%.200s\"; %s",
                        name, stored + strlen(SMD_KEY_FROM_CALLER), fix);
    if (starts_with(stored, SMD_KEY_FROM_FILES))
        return smd_fail(SHMDS_E_CONFLICT,
                        "\"%s\" was loaded from other sources, or its files have changed since; %s",
                        name, fix);
    return smd_fail(SHMDS_E_CONFLICT, "\"%s\" holds other data, made from memory; %s", name, fix);
}

static shmds_status_t make_and_seal(shmds_draft_t *draft, shmds_make_fn make, void *context,
                                    shmds_dataset_t **out)
{
    /* Stands unless a call of ours fails inside `make`, with a better reason. */
    smd_set_error("the function that makes \"%s\" failed", draft->segment->name.name);
    shmds_status_t status = make(context, draft);
    if (status == SHMDS_OK)
        status = shmds_draft_seal(draft, out);
    shmds_draft_discard(draft); /* `make` may have retained it */
    shmds_draft_release(draft);
    return status;
}

static shmds_status_t open_or_make(const smd_name_t *name, const char *key, shmds_make_fn make,
                                   void *context, const shmds_create_options_t *options,
                                   shmds_dataset_t **out)
{
    smd_poll_t poll = {.progress = &options->progress};
    smd_segment_t *segment;
    shmds_draft_t *draft;

    for (;;) {
        SMD_TRY(smd_segment_open(name, &options->progress, &segment));
        if (segment != NULL)
            break;
        SMD_TRY(smd_draft_claim(name, key, options, &draft));
        if (draft != NULL)
            return make_and_seal(draft, make, context, out);
        SMD_TRY(smd_poll_pause(&poll));
    }
    shmds_status_t status = check_match(segment, key, options->lifetime);
    if (status != SHMDS_OK) {
        smd_segment_release(segment);
        return status;
    }
    return smd_dataset_adopt(segment, out);
}

shmds_status_t smd_make_once(const char *name, const char *prefix, const char *key,
                             shmds_make_fn make, void *context, const shmds_create_options_t *given,
                             shmds_dataset_t **out)
{
    shmds_create_options_t options;
    smd_name_t resolved;
    char *full_key;

    SMD_TRY(smd_draft_prepare(name, given, &options, &resolved));
    if (asprintf(&full_key, "%s%s", prefix, key) < 0)
        return smd_fail_memory("a key");
    shmds_status_t status = open_or_make(&resolved, full_key, make, context, &options, out);
    free(full_key);
    return status;
}

shmds_status_t shmds_open_or_create(const char *name, const char *key, shmds_make_fn make,
                                    void *context, const shmds_create_options_t *options,
                                    shmds_dataset_t **out)
{
    SMD_REQUIRE(make);
    SMD_REQUIRE(out);
    return smd_make_once(name, SMD_KEY_FROM_CALLER, key != NULL ? key : "", make, context, options,
                         out);
}
