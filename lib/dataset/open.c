/* Finding a dataset by name. */
#include "base/error.h"
#include "base/options.h"
#include "base/wait.h"
#include "dataset/dataset.h"
#include "segment/reap.h"
#include "segment/segment.h"

#include <string.h>

static shmds_status_t wait_for_name(const smd_name_t *name, const shmds_open_options_t *options,
                                    smd_segment_t **out)
{
    smd_poll_t poll = {.progress = &options->progress};
    double deadline = smd_now() + options->timeout;

    for (;;) {
        SMD_TRY(smd_segment_open(name, &options->progress, out));
        if (*out != NULL)
            return SHMDS_OK;
        if (smd_now() >= deadline) {
            smd_name_explain_absence(name, options->timeout > 0);
            return options->timeout > 0 ? SHMDS_E_TIMEOUT : SHMDS_E_NOT_FOUND;
        }
        SMD_TRY(smd_poll_pause(&poll));
    }
}

shmds_status_t shmds_open(const char *name, const shmds_open_options_t *options,
                          shmds_dataset_t **out)
{
    shmds_open_options_t own;
    smd_segment_t *segment;
    smd_name_t resolved;

    SMD_REQUIRE(name);
    SMD_REQUIRE(out);
    SMD_TRY(SMD_IMPORT(&own, options));
    if (!(own.timeout >= 0))
        return smd_fail(SHMDS_E_INVALID, "the timeout is %g; give 0 or more seconds", own.timeout);
    SMD_TRY(smd_name_resolve(name, own.name_space, &resolved));
    smd_sweep(&resolved);
    SMD_TRY(wait_for_name(&resolved, &own, &segment));
    if (own.id != NULL && memcmp(own.id, segment->header.id, SHMDS_ID_SIZE) != 0) {
        smd_segment_release(segment);
        return smd_fail(SHMDS_E_NOT_FOUND,
                        "the dataset \"%s\" that was asked for is gone, and another has its name; "
                        "keep a holder alive until it has been opened",
                        name);
    }
    return smd_dataset_adopt(segment, out);
}

shmds_status_t shmds_remove(const char *name, const shmds_open_options_t *options)
{
    shmds_open_options_t own;
    smd_name_t resolved;

    SMD_REQUIRE(name);
    SMD_TRY(SMD_IMPORT(&own, options));
    if (own.id != NULL || own.timeout != 0)
        return smd_fail(SHMDS_E_UNSUPPORTED, "shmds_remove takes neither an id nor a timeout");
    SMD_TRY(smd_name_resolve(name, own.name_space, &resolved));
    return smd_remove(&resolved, &own.progress, NULL);
}
