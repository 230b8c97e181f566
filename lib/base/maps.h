/* The parser of /proc/PID/maps. */
#ifndef SMD_BASE_MAPS_H
#define SMD_BASE_MAPS_H

#include "base/process.h"

typedef struct {
    dev_t device;
    ino_t inode;
} smd_file_id_t;

typedef struct {
    uint64_t start, end, offset;
    bool readable, shared;
    smd_file_id_t file; /* the inode is 0 for anonymous memory */
    const char *name;
} smd_mapping_t;

/* Visits the mappings in order of address, until `visit` fails. */
typedef shmds_status_t (*smd_mapping_fn)(void *context, const smd_mapping_t *mapping);
shmds_status_t smd_process_mappings(pid_t pid, smd_mapping_fn visit, void *context);

#endif
