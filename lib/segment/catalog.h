/* Looking at the user's segments without holding, allocating or removing anything. */
#ifndef SMD_SEGMENT_CATALOG_H
#define SMD_SEGMENT_CATALOG_H

#include "format/directory.h"
#include "format/header.h"
#include "segment/name.h"

#include <sys/stat.h>

typedef enum {
    SMD_BUILDING,
    SMD_READY,
    SMD_ORPHANED /* what smd_reap() would unlink */
} smd_state_t;

/* The state of an open segment, by its locks and header. */
smd_state_t smd_segment_state(int fd);

typedef struct {
    const smd_name_t *name;
    int fd;           /* read-only, without locks */
    struct stat file; /* st_blocks * 512 is what it takes on this host */
    smd_state_t state;
    smd_header_t header; /* zeros if the file is too short */
    /* NULL if there is none yet, or none that can be read. Set it to NULL to keep it. */
    smd_directory_t *directory;
    const char *problem; /* why a file that is not being built cannot be read; else NULL */
} smd_entry_t;

/* Visits the segments in SHMDS_DIR, in no order, until `visit` fails. An entry lasts for its
 * visit. Files that vanish meanwhile, or are not this user's, are passed over. */
typedef shmds_status_t (*smd_entry_visitor_t)(smd_entry_t *entry, void *context);
shmds_status_t smd_catalog_each(smd_entry_visitor_t visit, void *context);

/* Visits the segment at one name, if there is one. */
shmds_status_t smd_catalog_visit(const smd_name_t *name, smd_entry_visitor_t visit, void *context);

#endif
