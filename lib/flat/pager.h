/* The threads that fill and drop the pages of this process's flat views. */
#ifndef SMD_FLAT_PAGER_H
#define SMD_FLAT_PAGER_H

#include "flat/paged.h"

/* Maps `content`, which must not be empty and must outlive the result. SHMDS_E_UNSUPPORTED where
 * the kernel does not allow it. */
shmds_status_t smd_pager_add(const smd_content_t *content, uint64_t budget, uint64_t passes,
                             smd_paged_t **out);
void smd_pager_remove(smd_paged_t *view);

#endif
