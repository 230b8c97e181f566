/* The zip archive of an npz file, through libzip. */
#ifndef SMD_SOURCE_ARCHIVE_H
#define SMD_SOURCE_ARCHIVE_H

#include "source/stream.h"

/* libzip holds an archive's whole directory in memory, several times as large as in the file. */
#define SMD_ARCHIVE_MAX_DIRECTORY ((uint64_t)4 << 20)

typedef struct smd_archive smd_archive_t;

/* Borrows `fd`. */
shmds_status_t smd_archive_open(int fd, uint64_t file_size, smd_archive_t **out);
void smd_archive_close(smd_archive_t *archive);

uint64_t smd_archive_count(smd_archive_t *archive);
/* Whether an earlier entry has this one's name. A repeated name counts as one member, as in numpy:
 * it keeps the index of its first entry, and gives the bytes of its last. */
bool smd_archive_repeats(smd_archive_t *archive, uint64_t index);
/* As stored, with any ".npy". Valid until the archive is closed. */
const char *smd_archive_name(smd_archive_t *archive, uint64_t index);
/* The member with this name, with or without ".npy". */
bool smd_archive_find(smd_archive_t *archive, const char *name, uint64_t *index);

shmds_status_t smd_archive_stream(smd_archive_t *archive, uint64_t index, smd_stream_t *out);

#endif
