/* A named piece of shared memory that this process holds. */
#ifndef SMD_SEGMENT_SEGMENT_H
#define SMD_SEGMENT_SEGMENT_H

#include "format/directory.h"
#include "format/header.h"
#include "segment/name.h"

#include <sys/mman.h>
#include <sys/stat.h>

typedef struct smd_segment smd_segment_t;

/* A process has one of these for each sealed file, however often it opens it, and so one
 * descriptor and one mapping. Once `data` is set, only the fields under the fork lock change. */
struct smd_segment {
    smd_name_t name;
    struct stat file;
    int fd; /* has no locks; writable only while this process builds */
    smd_header_t header;
    smd_directory_t *directory;
    const uint8_t *data; /* the file up to layout->data_end, read-only; NULL until sealed */

    /* Under the fork lock. */
    size_t references;
    void *hold_mapping;
    void *build_mapping; /* mapped only in the fork generation `maker` */
    uint64_t maker;
    smd_segment_t *next, **link;
};

/* ---- Opening ---- */

/* Holds and maps the dataset at this name, waiting for a live builder. If there is none, or its
 * builder dies, *out is NULL. */
shmds_status_t smd_segment_open(const smd_name_t *name, const shmds_progress_t *progress,
                                smd_segment_t **out);

smd_segment_t *smd_segment_retain(smd_segment_t *segment);
/* The last release drops the hold and reaps the name, which discards an unsealed segment. */
void smd_segment_release(smd_segment_t *segment);

/* ---- Building: claim, extend, reserve, fill, seal ---- */

/* Publishes an empty, unsealed segment. If the name is taken, *out is NULL. */
shmds_status_t smd_segment_claim(const smd_name_t *name, shmds_lifetime_t lifetime,
                                 smd_segment_t **out);

/* Takes over `layout`, even if it fails. Checks that there is room, sizes the file and stores the
 * directory. Gives a writable mapping of layout->data_end bytes, for the caller to unmap, whose
 * pages do not exist yet. */
shmds_status_t smd_segment_extend(smd_segment_t *segment, smd_directory_t *directory,
                                  uint8_t **writable);

/* Allocates every page, as huge pages where the kernel agrees, so that no access can raise SIGBUS.
 * `ways` is the number of NUMA nodes that the mapping is interleaved over, or 1. */
shmds_status_t smd_segment_reserve(smd_segment_t *segment, uint8_t *writable, uint32_t ways,
                                   const shmds_progress_t *progress);

shmds_status_t smd_segment_set_peers(smd_segment_t *segment, const void *block, size_t size);

/* Stores `header` and `layout` as they are now, sets `data`, and lets the waiters in. */
shmds_status_t smd_segment_seal(smd_segment_t *segment);

/* The most that a new segment in this folder could take now. */
uint64_t smd_segment_room(const char *folder);

/* ---- All of this process's segments ---- */

bool smd_segments_contain(const void *address, size_t size);

/* Drops every hold and reaps, but leaves the data mapped for threads that still read it. */
void smd_segments_let_go(void);

/* Maps a file from its start at a 2 MiB boundary, where huge pages can be mapped whole. NULL with
 * errno on failure. */
uint8_t *smd_map_aligned(int fd, uint64_t size, int protection);

#endif
