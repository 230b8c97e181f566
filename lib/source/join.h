/* Joining the rows of several files, which must have the same columns. */
#ifndef SMD_SOURCE_JOIN_H
#define SMD_SOURCE_JOIN_H

#include "source/schema.h"

/* Start with zeros, and free `schema`. */
typedef struct {
    smd_schema_t schema; /* of all parts so far */
    const char *path;    /* of the part that the others are compared with */
} smd_join_t;

/* Adds the rows of an indexed schema, which the caller must still free. Strings widen, and a mask
 * in any part gives the column one. A part without rows always fits, since an empty array is often
 * saved with a default type and shape. */
shmds_status_t smd_join_add(smd_join_t *join, smd_schema_t *part, const char *path);

/* Adds the joined columns to those of the other sources. */
shmds_status_t smd_join_finish(const smd_join_t *join, smd_schema_t *schema);

#endif
