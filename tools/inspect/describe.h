/* One segment as a JSON object; docs/inspect.md lists the fields. */
#ifndef INSPECT_DESCRIBE_H
#define INSPECT_DESCRIBE_H

#include "segment/catalog.h"
#include "value.h"

/* All but its holders. */
json_t *describe_dataset(const smd_entry_t *entry);

/* The shared memory that this process has mapped in huge pages. */
uint64_t own_huge_bytes(void);

#endif
