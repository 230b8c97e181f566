/* Visiting each array that a source names.
 *
 * A reader walks its sources once for their headers and again for their values, so that it holds
 * one descriptor and one parsed header at a time, however many files and members there are. */
#ifndef SMD_SOURCE_WALK_H
#define SMD_SOURCE_WALK_H

#include "source/archive.h"
#include "source/array.h"
#include "source/file.h"

typedef struct {
    const shmds_source_t *source;
    const char *name; /* of its column, or the start of its fields' columns; may then be NULL */
    const smd_array_t *array;
    smd_stream_t *stream;
} smd_found_t;

/* Start with `visit` and `context`, and zeros. */
typedef struct {
    shmds_status_t (*visit)(void *context, const smd_found_t *found);
    void *context;

    /* The last file stays open, since the next source often names another of its members. */
    const char *path;
    int fd;
    bool is_gzip;
    smd_archive_t *archive;
} smd_walk_t;

/* Puts the names of the file and the member before any message. */
shmds_status_t smd_walk_source(smd_walk_t *walk, const shmds_source_t *source,
                               const smd_stamp_t *stamp);
void smd_walk_end(smd_walk_t *walk);

#endif
