#include "source/walk.h"

#include "base/error.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Someone who gives an npy file a type means a conversion, and would get its header as values. */
static shmds_status_t describe_raw(const shmds_source_t *source, smd_stream_t *stream,
                                   smd_array_t *array)
{
    char start[sizeof SMD_NPY_MAGIC] = "";

    if (source->offset == 0 && stream->size >= SMD_NPY_PREFIX_SIZE)
        SMD_TRY(smd_stream_read(stream, start, sizeof start - 1, 0));
    if (strcmp(start, SMD_NPY_MAGIC) == 0)
        return smd_fail(SHMDS_E_INVALID,
                        "it is an npy file, but a dtype describes a raw one and converts nothing; "
                        "leave the dtype out, or give an offset past the header");
    return smd_raw_describe(source, stream->size, array);
}

/* Closes the stream. `default_name` serves where the source gives no column. */
static shmds_status_t visit_stream(smd_walk_t *walk, const shmds_source_t *source,
                                   smd_stream_t *stream, const char *default_name)
{
    smd_array_t array = {0};
    shmds_status_t status = source->dtype != NULL ? describe_raw(source, stream, &array)
                                                  : smd_array_read_header(stream, &array);

    if (status == SHMDS_OK) {
        smd_found_t found = {source, source->column, &array, stream};
        bool fields_alone = walk->archive == NULL && array.fields[0].name != NULL;

        if (found.name == NULL && !fields_alone)
            found.name = default_name;
        status = walk->visit(walk->context, &found);
    }
    smd_array_free(&array);
    smd_stream_close(stream);
    return status;
}

/* ---- Members of an npz ---------------------------------------------------------------------- */

static int length_without_ending(const char *member)
{
    size_t length = strlen(member);

    return (int)(length > 4 && strcasecmp(member + length - 4, ".npy") == 0 ? length - 4 : length);
}

/* Zip tools add entries for folders, and macOS for its own notes on each file. */
static bool is_array(smd_archive_t *archive, uint64_t index)
{
    const char *member = smd_archive_name(archive, index), *slash = strrchr(member, '/');

    return !smd_archive_repeats(archive, index) && (slash == NULL || slash[1] != '\0') &&
           strncmp(member, "__MACOSX/", 9) != 0;
}

typedef struct {
    uint64_t count;
    char text[256]; /* as many names as fit */
} members_t;

static members_t list_members(smd_archive_t *archive)
{
    members_t members = {0};

    for (uint64_t i = 0; i < smd_archive_count(archive); i++) {
        const char *member = smd_archive_name(archive, i);
        size_t used = strlen(members.text), room = sizeof members.text - used;

        if (is_array(archive, i) &&
            (size_t)snprintf(members.text + used, room, "%s%.*s", members.count++ > 0 ? ", " : "",
                             length_without_ending(member), member) >= room)
            memcpy(members.text + sizeof members.text - 4, "...", 4);
    }
    return members;
}

static shmds_status_t visit_member(smd_walk_t *walk, const shmds_source_t *source, uint64_t index)
{
    const char *member = smd_archive_name(walk->archive, index);
    char name[SHMDS_MAX_COLUMN_NAME + 2]; /* one more than fits, so that a longer one is refused */
    smd_stream_t stream;

    snprintf(name, sizeof name, "%.*s", length_without_ending(member), member);
    shmds_status_t status = smd_archive_stream(walk->archive, index, &stream);
    if (status == SHMDS_OK)
        status = visit_stream(walk, source, &stream, name);
    if (status == SHMDS_OK || status == SHMDS_E_CANCELLED)
        return status;
    bool avoidable = (status == SHMDS_E_FORMAT || status == SHMDS_E_INVALID) &&
                     source->member == NULL && smd_archive_count(walk->archive) > 1;
    return smd_fail(status, "member \"%.100s\": %s%s", name, shmds_last_error(),
                    avoidable ? " (to load only some members, write COLUMN=FILE:MEMBER for each)"
                              : "");
}

static shmds_status_t visit_archive(smd_walk_t *walk, const shmds_source_t *source)
{
    uint64_t index;

    if (source->member != NULL && smd_archive_find(walk->archive, source->member, &index))
        return visit_member(walk, source, index);
    members_t members = list_members(walk->archive);
    if (members.count == 0)
        return smd_fail(SHMDS_E_FORMAT,
                        "it is an npz without members, so there is nothing to load");
    if (source->member != NULL)
        return smd_fail(SHMDS_E_NOT_FOUND, "it has no member \"%s\"; choose from %s",
                        source->member, members.text);
    if (source->column != NULL && members.count > 1)
        return smd_fail(SHMDS_E_INVALID,
                        "it has %" PRIu64 " members (%s); name the one for \"%s\" with "
                        "COLUMN=FILE:MEMBER",
                        members.count, members.text, source->column);

    for (index = 0; index < smd_archive_count(walk->archive); index++)
        if (is_array(walk->archive, index))
            SMD_TRY(visit_member(walk, source, index));
    return SHMDS_OK;
}

/* ---- Files ---------------------------------------------------------------------------------- */

static shmds_status_t open_file(smd_walk_t *walk, const shmds_source_t *source,
                                const smd_stamp_t *stamp)
{
    uint8_t magic[4] = {0};
    size_t got;

    smd_walk_end(walk);
    /* Without O_NONBLOCK, a pipe that has taken the file's place would hang the call. */
    walk->fd = open(source->path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (walk->fd < 0)
        return smd_fail_errno("cannot open it");
    walk->path = source->path;
    SMD_TRY(smd_file_check(walk->fd, stamp));
    if (source->dtype != NULL)
        return SHMDS_OK;

    smd_stream_t file = smd_stream_plain(walk->fd, stamp->size);
    SMD_TRY(smd_stream_pull(&file, magic, sizeof magic, &got));
    walk->is_gzip = memcmp(magic, "\x1f\x8b", 2) == 0;
    if (memcmp(magic, "PK\3\4", 4) == 0 || memcmp(magic, "PK\5\6", 4) == 0)
        return smd_archive_open(walk->fd, stamp->size, &walk->archive);
    return SHMDS_OK;
}

static shmds_status_t visit_file(smd_walk_t *walk, const shmds_source_t *source,
                                 const smd_stamp_t *stamp)
{
    char stem[SHMDS_MAX_COLUMN_NAME + 1];

    if (walk->archive == NULL || source->member == NULL || strcmp(walk->path, source->path) != 0)
        SMD_TRY(open_file(walk, source, stamp));
    if (walk->archive != NULL)
        return visit_archive(walk, source);
    if (source->member != NULL)
        return smd_fail(SHMDS_E_INVALID, "it is not an npz, so it has no members; leave out \"%s\"",
                        source->member);

    smd_stream_t stream = smd_stream_plain(walk->fd, stamp->size);
    if (walk->is_gzip)
        SMD_TRY(smd_stream_gzip(walk->fd, stamp->size, &stream));
    smd_file_stem(source->path, stem);
    return visit_stream(walk, source, &stream, stem);
}

shmds_status_t smd_walk_source(smd_walk_t *walk, const shmds_source_t *source,
                               const smd_stamp_t *stamp)
{
    shmds_status_t status = visit_file(walk, source, stamp);

    if (status == SHMDS_E_CANCELLED)
        return status;
    /* A change spoils a success, and explains a failure better than its symptom does. */
    shmds_status_t unchanged = walk->path != NULL ? smd_file_check(walk->fd, stamp) : SHMDS_OK;
    if (unchanged != SHMDS_OK)
        status = unchanged;
    if (status == SHMDS_OK)
        return SHMDS_OK;
    return smd_fail(status, "%.400s: %s", source->path, shmds_last_error());
}

void smd_walk_end(smd_walk_t *walk)
{
    smd_archive_close(walk->archive);
    if (walk->path != NULL)
        close(walk->fd);
    *walk = (smd_walk_t){.visit = walk->visit, .context = walk->context};
}
