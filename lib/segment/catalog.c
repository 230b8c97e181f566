#include "segment/catalog.h"

#include "base/error.h"
#include "format/encoding.h"
#include "segment/file.h"
#include "segment/lock.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

smd_state_t smd_segment_state(int fd)
{
    smd_header_t header;

    if (smd_lock_probe(fd, SMD_BEING_BUILT) == F_WRLCK)
        return SMD_BUILDING;
    if (!smd_header_peek(fd, &header))
        return SMD_READY; /* never reaped, and refused when opened */
    if (header.sealed == 0)
        return SMD_ORPHANED;
    bool kept = header.lifetime != SHMDS_HELD || smd_lock_probe(fd, SMD_HELD) == F_RDLCK;
    return kept ? SMD_READY : SMD_ORPHANED;
}

typedef struct {
    smd_entry_visitor_t visit;
    void *context;
} walk_t;

static shmds_status_t visit_entry(smd_entry_t *entry, const walk_t *walk)
{
    char problem[SMD_MESSAGE_SIZE];

    entry->state = smd_segment_state(entry->fd);
    SMD_TRY(smd_header_read(entry->fd, &entry->header));
    shmds_status_t status = smd_directory_read(entry->fd, &entry->header, &entry->directory);
    if (status != SHMDS_OK && status != SHMDS_E_FORMAT)
        return status;
    bool unfinished = smd_header_is_ours(&entry->header) && entry->header.sealed == 0;
    if (status == SHMDS_E_FORMAT && !unfinished) {
        snprintf(problem, sizeof problem, "%s", shmds_last_error());
        entry->problem = problem;
    }
    status = walk->visit(entry, walk->context);
    entry->problem = NULL;
    return status;
}

static shmds_status_t visit_name(const smd_name_t *name, void *walk)
{
    smd_entry_t entry = {.name = name};

    entry.fd = smd_name_open(name, O_RDONLY, &entry.file);
    if (entry.fd < 0)
        return errno == EMFILE || errno == ENFILE || errno == ENOMEM
                   ? smd_fail_errno("cannot open %s", name->path)
                   : SHMDS_OK;
    shmds_status_t status = visit_entry(&entry, walk);
    smd_directory_free(entry.directory);
    close(entry.fd);
    return status;
}

shmds_status_t smd_catalog_visit(const smd_name_t *name, smd_entry_visitor_t visit, void *context)
{
    return visit_name(name, &(walk_t){visit, context});
}

shmds_status_t smd_catalog_each(smd_entry_visitor_t visit, void *context)
{
    char folder[SMD_FOLDER_SIZE];

    SMD_TRY(smd_name_folder(folder));
    return smd_name_each(folder, visit_name, &(walk_t){visit, context});
}
