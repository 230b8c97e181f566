/* shmds-inspect --copies */
#ifndef INSPECT_COPIES_H
#define INSPECT_COPIES_H

#include "audit/holders.h"
#include "value.h"

/* Gives `dataset` its "copies", and as "unsearched" the holders that could not be read. It maps
 * the segment, but does not hold it. */
void search_holders(json_t *dataset, const smd_entry_t *entry, const smd_holders_t *holders,
                    uint64_t min_bytes);

#endif
