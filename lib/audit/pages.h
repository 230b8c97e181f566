/* The private pages of a process that are in memory. */
#ifndef SMD_AUDIT_PAGES_H
#define SMD_AUDIT_PAGES_H

#include "base/maps.h"

/* Neighbouring pages of one mapping. */
typedef struct {
    uint64_t start, end;
    uint64_t before;   /* bytes in all earlier ranges */
    const char *where; /* a static string, or NULL in a private view of the segment */
    uint64_t region;   /* equal for ranges whose gaps are only pages in swap or being moved */
} smd_page_range_t;

typedef struct {
    size_t count;
    smd_page_range_t *ranges; /* in order of address */
    uint64_t bytes;
    size_t view_count;
    smd_mapping_t *views; /* the private mappings of the segment, without their names */
} smd_pages_t;

/* Makes malloc return its free pages to the kernel. Otherwise it keeps many MiB with their old
 * contents. A search would report those as copies, and a watch would see no growth when they are
 * used again. */
void smd_pages_trim(void);

/* Lists the pages, leaving out those in `old`, which may be NULL, and those of flat views that have
 * not become copies. */
shmds_status_t smd_pages_list(pid_t pid, smd_file_id_t segment, const smd_pages_t *old,
                              smd_pages_t *out);
void smd_pages_free(smd_pages_t *pages);

/* How many of the bytes from `start` up to `end` are in the list. */
uint64_t smd_pages_between(const smd_pages_t *pages, uint64_t start, uint64_t end);

#endif
