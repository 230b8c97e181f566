/* A directory as it is stored after the header; see docs/format.md. */
#ifndef SMD_FORMAT_ENCODING_H
#define SMD_FORMAT_ENCODING_H

#include "format/directory.h"
#include "format/header.h"

#define SMD_MAX_DIRECTORY_SIZE ((uint64_t)64 << 20)

enum {
    SMD_FLAG_MASKED = 1,
    SMD_FLAG_RAGGED = 2
};

/* With its NUL, up to a multiple of 8. */
static inline size_t smd_padded_text_size(size_t length)
{
    return (length + 8) & ~(size_t)7;
}

/* Returns the size, and writes that many bytes unless `out` is NULL. */
size_t smd_directory_encode(const smd_directory_t *directory, uint8_t *out);

/* Validates untrusted bytes: whatever the result describes lies within `file_size`. */
shmds_status_t smd_directory_decode(const uint8_t *bytes, size_t size, uint64_t file_size,
                                    smd_directory_t **out);

/* Stores the directory, and then the header, which it updates to match. */
shmds_status_t smd_directory_write(int fd, smd_header_t *header, const smd_directory_t *directory);
/* Checks the header, and reads the directory that it announces. */
shmds_status_t smd_directory_read(int fd, const smd_header_t *header, smd_directory_t **out);

#endif
