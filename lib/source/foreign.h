/* Telling what a file is that no format here reads. */
#ifndef SMD_SOURCE_FOREIGN_H
#define SMD_SOURCE_FOREIGN_H

#include <stddef.h>

#define SMD_FOREIGN_START_SIZE 64

typedef enum {
    SMD_FOREIGN_OTHER,
    SMD_FOREIGN_TABLE, /* Parquet or Arrow, which Python's load reads */
    SMD_FOREIGN_TEXT,  /* which it reads as CSV */
    SMD_FOREIGN_NETCDF3
} smd_foreign_kind_t;

typedef struct {
    smd_foreign_kind_t kind;
    const char *advice; /* what it is, and what to do */
} smd_foreign_t;

/* Judges by a file's first bytes. */
smd_foreign_t smd_foreign(const void *start, size_t size);

#endif
