/* Reading an Arrow stream into a draft's appended rows. */
#ifndef SMD_ARROW_IMPORT_H
#define SMD_ARROW_IMPORT_H

#include "draft/appended.h"

#include <shmds_arrow.h>

/* Releases the schema and the batches, but not the stream. */
shmds_status_t smd_import_stream(struct ArrowArrayStream *stream,
                                 const shmds_arrow_options_t *options, smd_appended_t *appended,
                                 const shmds_progress_t *progress);

#endif
