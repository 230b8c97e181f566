#include "segment/catalog.h"

#include "base/error.h"
#include "format/encoding.h"
#include "segment/file.h"
#include "segment/lock.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

/* Ask this before reading the header. A builder seals the header before it lets go of the lock, so
 * in the other order a segment that was finished meanwhile would look orphaned. */
static bool is_being_built(int fd)
{
    return smd_lock_probe(fd, SMD_BEING_BUILT) == F_WRLCK;
}

static smd_state_t state_without_builder(int fd, const smd_header_t *header)
{
    if (!smd_header_is_ours(header))
        return SMD_READY; /* never reaped, and refused when opened */
    if (header->sealed == 0)
        return SMD_ORPHANED;
    bool kept = header->lifetime != SHMDS_HELD || smd_lock_probe(fd, SMD_HELD) == F_RDLCK;
    return kept ? SMD_READY : SMD_ORPHANED;
}

smd_state_t smd_segment_state(int fd)
{
    smd_header_t header;

    if (is_being_built(fd))
        return SMD_BUILDING;
    return smd_header_peek(fd, &header) ? state_without_builder(fd, &header) : SMD_READY;
}

typedef struct {
    smd_entry_visitor_t visit;
    void *context;
} walk_t;

static shmds_status_t visit_entry(smd_entry_t *entry, const walk_t *walk)
{
    char problem[SMD_MESSAGE_SIZE];
    bool building = is_being_built(entry->fd);

    SMD_TRY(smd_header_read(entry->fd, &entry->header));
    entry->state = building ? SMD_BUILDING : state_without_builder(entry->fd, &entry->header);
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
