/* The ArrowSchema of an export. */
#ifndef SMD_ARROW_EXPORT_SCHEMA_H
#define SMD_ARROW_EXPORT_SCHEMA_H

#include "arrow/export_type.h"

#include <shmds_arrow.h>

/* A struct with a child for each field, and `attrs` in its metadata. It refers to no argument. */
shmds_status_t smd_export_schema(const smd_export_field_t *fields, size_t count, const char *attrs,
                                 struct ArrowSchema *out);

#endif
