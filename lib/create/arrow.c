/* Making a dataset from an Arrow stream. */
#include "arrow/import.h"
#include "base/options.h"
#include "collective/collective.h"
#include "create/fill.h"

#include <stdio.h>

static void release(struct ArrowArrayStream *stream)
{
    char before[SMD_MESSAGE_SIZE]; /* the producer may call this library */

    if (stream == NULL || stream->release == NULL)
        return;
    snprintf(before, sizeof before, "%s", shmds_last_error());
    stream->release(stream);
    smd_set_error("%s", before);
}

static shmds_status_t read_stream(shmds_draft_t *draft, struct ArrowArrayStream *stream,
                                  const shmds_arrow_options_t *options)
{
    shmds_arrow_options_t own;

    if (stream == NULL || stream->release == NULL)
        return smd_fail(SHMDS_E_INVALID,
                        "the Arrow stream is NULL or has been released; one can be read only once");
    SMD_TRY(SMD_IMPORT(&own, options));
    SMD_TRY(smd_append_start(draft));
    return smd_import_stream(stream, &own, draft->appended, &draft->progress);
}

shmds_status_t shmds_draft_append_arrow(shmds_draft_t *draft, struct ArrowArrayStream *stream,
                                        const shmds_arrow_options_t *options)
{
    shmds_status_t status =
        draft != NULL ? smd_append_check(draft)
                      : smd_fail(SHMDS_E_INVALID, "%s: `draft` must not be NULL", __func__);
    bool started = status == SHMDS_OK;

    if (started)
        status = read_stream(draft, stream, options);
    release(stream);
    return started ? smd_append_end(draft, status) : status;
}

shmds_status_t shmds_create_arrow(const char *name, struct ArrowArrayStream *stream,
                                  const shmds_create_options_t *options, shmds_dataset_t **out)
{
    shmds_draft_t *draft = NULL;
    shmds_status_t status = shmds_draft_begin(name, options, &draft);

    if (status == SHMDS_OK && out == NULL)
        status = smd_append_end(draft,
                                smd_fail(SHMDS_E_INVALID, "%s: `out` must not be NULL", __func__));
    if (status == SHMDS_OK)
        status = shmds_draft_append_arrow(draft, stream, NULL);
    else
        release(stream);
    if (status == SHMDS_OK)
        status = shmds_draft_seal(draft, out);
    shmds_draft_release(draft);
    return status;
}
