#include "source/archive.h"

#include "base/checked.h"
#include "base/fork.h"
#include "base/system.h"
#include "base/text.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zip.h>
#include <zlib.h>

#define REPEATED UINT32_MAX

struct smd_archive {
    zip_t *zip;
    zip_error_t error; /* of the last call to source_callback() */
    int fd;
    uint64_t size;
    uint64_t position;
    uint32_t *members; /* for the first entry of a name, the last one; for others, REPEATED */
};

static shmds_status_t fail_zip(zip_error_t *error)
{
    int code = zip_error_code_zip(error);

    /* While it looks for the directory, libzip takes any failure to mean that there is none. */
    if (code == ZIP_ER_MEMORY || (code == ZIP_ER_NOZIP && errno == ENOMEM) ||
        (code == ZIP_ER_ZLIB && zip_error_code_system(error) == Z_MEM_ERROR))
        return smd_fail_memory("reading an npz");
    if (code == ZIP_ER_READ && zip_error_code_system(error) != 0) {
        errno = zip_error_code_system(error);
        return smd_fail_errno("cannot read it");
    }
    return smd_fail(SHMDS_E_FORMAT, "it is truncated or damaged (%s); copy it again",
                    code == ZIP_ER_NOZIP ? "the zip directory is missing"
                                         : zip_error_strerror(error));
}

/* ---- The file, for libzip ------------------------------------------------------------------- */

static zip_int64_t source_read(smd_archive_t *archive, void *out, uint64_t size)
{
    ssize_t got = smd_read_at(archive->fd, out, size, archive->position);

    if (got < 0)
        zip_error_set(&archive->error, ZIP_ER_READ, errno);
    else
        archive->position += (uint64_t)got;
    return got;
}

static zip_int64_t source_seek(smd_archive_t *archive, void *request, uint64_t size)
{
    zip_int64_t position = zip_source_seek_compute_offset(archive->position, archive->size, request,
                                                          size, &archive->error);

    if (position < 0)
        return -1;
    archive->position = (uint64_t)position;
    return 0;
}

/* libzip's own file source uses stdio, whose offset a forked child moves when it exits. */
static zip_int64_t source_callback(void *context, void *data, zip_uint64_t size,
                                   zip_source_cmd_t command)
{
    smd_archive_t *archive = context;

    switch (command) {
    case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_SEEKABLE;
    case ZIP_SOURCE_READ:
        return source_read(archive, data, size);
    case ZIP_SOURCE_SEEK:
        return source_seek(archive, data, size);
    case ZIP_SOURCE_TELL:
        return (zip_int64_t)archive->position;
    case ZIP_SOURCE_STAT:
        ((zip_stat_t *)data)->size = archive->size;
        ((zip_stat_t *)data)->valid |= ZIP_STAT_SIZE;
        return sizeof(zip_stat_t);
    case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&archive->error, data, size);
    default:
        return 0;
    }
}

/* ---- The directory -------------------------------------------------------------------------- */

/* The records at an archive's end, in this order. The first two are there only in ZIP64. */
enum {
    END64_SIZE = 56,
    LOCATOR_SIZE = 20,
    END_SIZE = 22,
    TAIL_SIZE = END64_SIZE + LOCATOR_SIZE + END_SIZE + UINT16_MAX /* a comment */
};

/* What the last end record states; 0 if there is none, which libzip will report. */
static uint64_t directory_size(const uint8_t *tail, size_t size)
{
    for (; size >= END_SIZE; size--) {
        size_t end = size - END_SIZE;

        if (memcmp(tail + end, "PK\5\6", 4) != 0)
            continue;
        size_t end64 = end - LOCATOR_SIZE - END64_SIZE;
        if (end64 < end && memcmp(tail + end64, "PK\6\6", 4) == 0)
            return smd_little_endian(tail + end64 + 40, 8);
        return smd_little_endian(tail + end + 12, 4);
    }
    return 0;
}

static shmds_status_t check_directory_size(int fd, uint64_t file_size)
{
    smd_stream_t file = smd_stream_plain(fd, file_size);
    size_t size = smd_min(TAIL_SIZE, file_size);
    uint8_t *tail = malloc(TAIL_SIZE);

    if (tail == NULL)
        return smd_fail_memory("reading an npz");
    shmds_status_t status = smd_stream_read(&file, tail, size, file_size - size);
    uint64_t stated = status == SHMDS_OK ? directory_size(tail, size) : 0;
    free(tail);
    if (stated > SMD_ARCHIVE_MAX_DIRECTORY && stated <= file_size)
        return smd_fail(SHMDS_E_FORMAT,
                        "its list of members takes %s, and the limit is %s; each member becomes a "
                        "column, so stack the rows into a few arrays",
                        SMD_SIZE(stated), SMD_SIZE(SMD_ARCHIVE_MAX_DIRECTORY));
    return status;
}

static shmds_status_t read_directory(smd_archive_t *archive)
{
    zip_error_t error;

    zip_error_init(&error);
    zip_source_t *source = zip_source_function_create(source_callback, archive, &error);
    if (source != NULL) {
        /* libzip calls mktime() for each member, which takes a lock of the C library. A child
         * forked meanwhile would inherit that lock, and nothing would ever release it. */
        smd_fork_block();
        errno = 0;
        archive->zip = zip_open_from_source(source, ZIP_RDONLY, &error);
        smd_fork_unblock();
    }
    shmds_status_t status = archive->zip != NULL ? SHMDS_OK : fail_zip(&error);
    if (archive->zip == NULL)
        zip_source_free(source);
    zip_error_fini(&error);
    return status;
}

/* Of entries with one name libzip finds the first. numpy takes the last, which is the newest. */
static shmds_status_t resolve_names(smd_archive_t *archive)
{
    uint64_t count = smd_archive_count(archive);

    if (count >= REPEATED || (archive->members = calloc(count + 1, sizeof(uint32_t))) == NULL)
        return smd_fail_memory("reading an npz");
    for (uint32_t i = 0; i < count; i++) {
        zip_int64_t first = zip_name_locate(archive->zip, smd_archive_name(archive, i), 0);

        archive->members[i] = REPEATED;
        archive->members[first >= 0 && first < i ? first : i] = i;
    }
    return SHMDS_OK;
}

shmds_status_t smd_archive_open(int fd, uint64_t file_size, smd_archive_t **out)
{
    SMD_TRY(check_directory_size(fd, file_size));
    smd_archive_t *archive = malloc(sizeof *archive);
    if (archive == NULL)
        return smd_fail_memory("reading an npz");
    *archive = (smd_archive_t){.fd = fd, .size = file_size};
    zip_error_init(&archive->error);

    shmds_status_t status = read_directory(archive);
    if (status == SHMDS_OK)
        status = resolve_names(archive);
    if (status == SHMDS_OK)
        *out = archive;
    else
        smd_archive_close(archive);
    return status;
}

void smd_archive_close(smd_archive_t *archive)
{
    if (archive == NULL)
        return;
    if (archive->zip != NULL)
        zip_discard(archive->zip);
    zip_error_fini(&archive->error);
    free(archive->members);
    free(archive);
}

uint64_t smd_archive_count(smd_archive_t *archive)
{
    return (uint64_t)zip_get_num_entries(archive->zip, 0);
}

bool smd_archive_repeats(smd_archive_t *archive, uint64_t index)
{
    return archive->members[index] == REPEATED;
}

const char *smd_archive_name(smd_archive_t *archive, uint64_t index)
{
    const char *name = zip_get_name(archive->zip, index, 0);

    return name != NULL ? name : "";
}

bool smd_archive_find(smd_archive_t *archive, const char *name, uint64_t *index)
{
    char with_ending[PATH_MAX];
    zip_int64_t found = zip_name_locate(archive->zip, name, 0);

    if (found < 0 && snprintf(with_ending, PATH_MAX, "%s.npy", name) < PATH_MAX)
        found = zip_name_locate(archive->zip, with_ending, 0);
    *index = (uint64_t)found;
    return found >= 0 && !smd_archive_repeats(archive, *index);
}

/* ---- A member as a stream ------------------------------------------------------------------- */

typedef struct {
    zip_file_t *file;
    smd_archive_t *archive;
} member_t;

/* libzip 1.7 reports a failed read of the file as the member's early end. */
static shmds_status_t fail_member(const member_t *member)
{
    zip_error_t *own = &member->archive->error;

    return fail_zip(zip_error_code_zip(own) == ZIP_ER_READ ? own
                                                           : zip_file_get_error(member->file));
}

static shmds_status_t read_next(smd_stream_t *stream, void *out, size_t size, size_t *got)
{
    const member_t *member = stream->state;

    /* libzip checks the CRC on the read that finds nothing more. */
    for (*got = 0; *got < size;) {
        zip_int64_t length = zip_fread(member->file, (uint8_t *)out + *got, size - *got);

        if (length < 0)
            return fail_member(member);
        if (length == 0)
            break;
        *got += (size_t)length;
    }
    return SHMDS_OK;
}

static shmds_status_t seek(smd_stream_t *stream, uint64_t offset)
{
    const member_t *member = stream->state;

    if (zip_fseek(member->file, (zip_int64_t)offset, SEEK_SET) != 0)
        return fail_member(member);
    return SHMDS_OK;
}

static void close_member(smd_stream_t *stream)
{
    member_t *member = stream->state;

    zip_fclose(member->file);
    free(member);
}

static shmds_status_t open_member(smd_archive_t *archive, uint64_t index, member_t **out)
{
    member_t *member = malloc(sizeof *member);

    if (member == NULL)
        return smd_fail_memory("reading an npz");
    *member = (member_t){zip_fopen_index(archive->zip, index, 0), archive};
    if (member->file == NULL) {
        free(member);
        return fail_zip(zip_get_error(archive->zip));
    }
    *out = member;
    return SHMDS_OK;
}

static shmds_status_t check_member(const zip_stat_t *member, uint64_t file_size)
{
    bool stored = member->comp_method == ZIP_CM_STORE;

    if (member->encryption_method != ZIP_EM_NONE)
        return smd_fail(SHMDS_E_FORMAT, "it is encrypted; unzip it and load the npy files");
    if (!stored && member->comp_method != ZIP_CM_DEFLATE)
        return smd_fail(SHMDS_E_FORMAT,
                        "it is compressed by zip method %d, and only deflate can be read; unzip it "
                        "and load the npy files",
                        member->comp_method);
    uint64_t held = smd_min(member->comp_size, file_size);
    if (member->size / (stored ? 1 : SMD_DEFLATE_MAX_RATIO) > held)
        return smd_fail(SHMDS_E_FORMAT,
                        "it is truncated or damaged: it claims %s, which its %s cannot hold; copy "
                        "it again",
                        SMD_SIZE(member->size), SMD_SIZE(held));
    return SHMDS_OK;
}

shmds_status_t smd_archive_stream(smd_archive_t *archive, uint64_t index, smd_stream_t *out)
{
    static const smd_stream_ops_t stored = {
        .read_next = read_next, .seek = seek, .close = close_member};
    static const smd_stream_ops_t deflated = {.read_next = read_next, .close = close_member};
    zip_stat_t member;

    index = archive->members[index];
    smd_fork_block(); /* later releases of libzip call mktime() here */
    int result = zip_stat_index(archive->zip, index, 0, &member);
    smd_fork_unblock();
    if (result != 0)
        return fail_zip(zip_get_error(archive->zip));
    SMD_TRY(check_member(&member, archive->size));
    member_t *opened = NULL;
    SMD_TRY(open_member(archive, index, &opened));
    *out = (smd_stream_t){.ops = member.comp_method == ZIP_CM_STORE ? &stored : &deflated,
                          .state = opened,
                          .fd = archive->fd,
                          .size = member.size};
    return SHMDS_OK;
}
