/* Small private files in a folder that several hosts share, such as one on NFS.
 *
 * Nothing here uses a lock or a clock, or keeps a file open. Each returns false with errno. */
#ifndef SMD_GROUP_FILES_H
#define SMD_GROUP_FILES_H

#include "group/bundle.h"

/* Writes from the start of a file, opened with these extra flags. */
bool smd_file_write(const char *folder, const char *name, int flags, const void *bytes,
                    size_t size);

/* Writes `temporary` and renames it, so that a reader sees all or nothing. */
bool smd_file_publish(const char *folder, const char *temporary, const char *name,
                      const void *bytes, size_t size);

/* Reading gives ENOENT for what is not there yet, and EPERM for what another user wrote. */
bool smd_file_read_text(const char *folder, const char *name, char *out, size_t size);
bool smd_file_append_to(const char *folder, const char *name, smd_bundle_t *bundle);

/* These keep errno. */
void smd_file_remove(const char *folder, const char *name);
bool smd_folder_is_gone(const char *folder);
bool smd_folder_has(const char *folder, const char *prefix);
/* Removes a folder with its files. */
void smd_folder_remove(const char *folder);
/* Removes the files and folders that start with `prefix`, if their last change is more than a
 * day older than that of the folder `fresh`. Both times come from the file server's clock. */
void smd_folder_sweep(const char *folder, const char *prefix, const char *fresh);

#endif
