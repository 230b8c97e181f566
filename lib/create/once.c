#include "create/once.h"

#include "base/error.h"
#include "base/wait.h"
#include "dataset/dataset.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* How stored keys start, so that a caller's key never equals a description of files. */
#define KEY_FROM_CALLER "key:"
#define KEY_FROM_FILES  "files:"

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

shmds_status_t smd_check_match(const smd_segment_t *segment, const char *key,
                               shmds_lifetime_t lifetime)
{
    static const char fix[] = "use another name or namespace, or remove it";
    const char *name = segment->name.name, *stored = segment->directory->key;

    if (strcmp(stored, key) == 0) {
        if (lifetime == SHMDS_HELD || segment->header.lifetime == SHMDS_PERSISTENT)
            return SHMDS_OK;
        return smd_fail(SHMDS_E_CONFLICT, "\"%s\" exists, but is not persistent; %s", name, fix);
    }
    if (starts_with(stored, KEY_FROM_CALLER))
        return smd_fail(SHMDS_E_CONFLICT, "\"%s\" holds other data, made under key \"%.200s\"; %s",
                        name, stored + strlen(KEY_FROM_CALLER), fix);
    if (starts_with(stored, KEY_FROM_FILES))
        return smd_fail(SHMDS_E_CONFLICT,
                        "\"%s\" was loaded from other sources, or its files have changed since; %s",
                        name, fix);
    return smd_fail(SHMDS_E_CONFLICT, "\"%s\" holds other data, made from memory; %s", name, fix);
}

static shmds_status_t run_make(shmds_draft_t *draft, const char *name, shmds_make_fn make,
                               void *context)
{
    /* Stands unless a call of ours fails inside `make`, with a better reason. */
    smd_set_error("the function that makes \"%s\" failed", name);
    return make(context, draft);
}

static shmds_status_t make_and_seal(shmds_draft_t *draft, shmds_make_fn make, void *context,
                                    shmds_dataset_t **out)
{
    shmds_status_t status = run_make(draft, draft->segment->name.name, make, context);
    if (status == SHMDS_OK)
        status = shmds_draft_seal(draft, out);
    shmds_draft_discard(draft); /* `make` may have retained it */
    shmds_draft_release(draft);
    return status;
}

static shmds_status_t make_collectively(shmds_draft_t *draft, shmds_make_fn make, void *context,
                                        shmds_dataset_t **out)
{
    const smd_collective_t *collective = draft->collective;

    if (collective->found_everywhere)
        return smd_collective_seal(draft, SHMDS_OK, out);
    shmds_status_t status = run_make(draft, collective->name.name, make, context);
    if (status == SHMDS_OK && (draft->finished || !collective->defined))
        status = smd_fail(SHMDS_E_INVALID,
                          "the function that makes \"%s\" must call shmds_draft_define on every "
                          "rank, and leave the draft open",
                          collective->name.name);
    if (draft->finished)
        return status;
    return status == SHMDS_OK ? smd_collective_seal(draft, status, out)
                              : smd_collective_abandon(draft, status);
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
    shmds_status_t status = smd_check_match(segment, key, options->lifetime);
    if (status != SHMDS_OK) {
        smd_segment_release(segment);
        return status;
    }
    return smd_dataset_adopt(segment, out);
}

static shmds_status_t make_under(smd_call_t call, const char *name, const char *key,
                                 shmds_make_fn make, void *context,
                                 const shmds_create_options_t *given, shmds_dataset_t **out)
{
    shmds_create_options_t options;
    shmds_draft_t *draft;
    smd_name_t resolved;

    if (smd_collective_group(given) == NULL) {
        SMD_TRY(smd_draft_prepare(name, given, &options, &resolved));
        return open_or_make(&resolved, key, make, context, &options, out);
    }
    SMD_TRY(smd_collective_begin(call, name, key, given, &draft));
    shmds_status_t status = make_collectively(draft, make, context, out);
    shmds_draft_release(draft);
    return status;
}

shmds_status_t smd_make_once(smd_call_t call, const char *name, const char *key, shmds_make_fn make,
                             void *context, const shmds_create_options_t *given,
                             shmds_dataset_t **out)
{
    const char *prefix = call == SMD_CALL_LOAD ? KEY_FROM_FILES : KEY_FROM_CALLER;
    char *full_key;

    if (asprintf(&full_key, "%s%s", prefix, key) < 0)
        return smd_collective_refuse(given, smd_fail_memory("a key"));
    shmds_status_t status = make_under(call, name, full_key, make, context, given, out);
    free(full_key);
    return status;
}

shmds_status_t shmds_open_or_create(const char *name, const char *key, shmds_make_fn make,
                                    void *context, const shmds_create_options_t *options,
                                    shmds_dataset_t **out)
{
    SMD_REQUIRE_COLLECTIVELY(options, make);
    SMD_REQUIRE_COLLECTIVELY(options, out);
    return smd_make_once(SMD_CALL_OPEN_OR_CREATE, name, key != NULL ? key : "", make, context,
                         options, out);
}
