/* Structs that start with their own size, from a program built against any release.
 *
 * Such a struct must not end in padding, which a later field would take over uninitialised. */
#ifndef SMD_BASE_OPTIONS_H
#define SMD_BASE_OPTIONS_H

#include <shmds.h>

/* Copies the caller's struct, or NULL, over ours, with zeros for the fields that it lacks. */
shmds_status_t smd_import(void *to, size_t size, const void *from);
#define SMD_IMPORT(to, from) smd_import((to), sizeof *(to), (from))

/* The same for an array, whose stride is the size that its first item states. Free the result. */
shmds_status_t smd_import_array(void **to, size_t size, const void *from, size_t count);

/* Fills the caller's struct from ours, as far as the size that it states, which is kept. */
shmds_status_t smd_export(void *to, const void *from, size_t size);
#define SMD_EXPORT(to, from) smd_export((to), (from), sizeof *(from))

#endif
