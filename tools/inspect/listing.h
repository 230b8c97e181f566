/* The state of this host at one moment. It is kept as JSON, and the table is printed from that. */
#ifndef INSPECT_LISTING_H
#define INSPECT_LISTING_H

#include "options.h"
#include "value.h"

#include <shmds.h>

/* An object with "folder", "datasets", "holders" and "total". A process is one object, however
 * many lists it is in. `previous`, the listing before this one in a watch, may be NULL. */
shmds_status_t listing_take(const options_t *options, const json_t *previous, json_t **out);

/* As print_json(), but several times as fast where many holders hold many datasets. */
void listing_print(json_t *listing);

/* The length of the lists `key` of all datasets together. */
size_t listing_count(const json_t *listing, const char *key);

#endif
