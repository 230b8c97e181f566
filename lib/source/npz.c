/* An npz file: a zip archive whose members are arrays. */
#include "base/error.h"
#include "source/archive.h"
#include "source/array_columns.h"
#include "source/format.h"
#include "source/header.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static bool recognise(const smd_source_file_t *file)
{
    /* An archive starts with a member, or with its end record if it is empty. */
    return memcmp(file->magic, "PK\3\4", 4) == 0 || memcmp(file->magic, "PK\5\6", 4) == 0;
}

static shmds_status_t open_archive(smd_source_file_t *file)
{
    smd_archive_t *archive;

    SMD_TRY(smd_archive_open(file->fd, file->size, &archive));
    file->state = archive;
    return SHMDS_OK;
}

static void close_archive(smd_source_file_t *file)
{
    smd_archive_close(file->state);
}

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

/* Describes the member if there is a schema, and otherwise reads its rows. */
static shmds_status_t read_member(const smd_source_file_t *file, uint64_t index,
                                  smd_schema_t *schema, smd_fill_t *fill)
{
    const shmds_source_t *source = file->source;
    smd_archive_t *archive = file->state;
    const char *member = smd_archive_name(archive, index);
    char stem[SHMDS_MAX_COLUMN_NAME + 2]; /* one more than fits, so that a longer one is refused */
    smd_stream_t stream;

    snprintf(stem, sizeof stem, "%.*s", length_without_ending(member), member);
    const char *name = source->column != NULL ? source->column : stem;
    shmds_status_t status = smd_archive_stream(archive, index, &stream);
    if (status == SHMDS_OK) {
        smd_array_t array = {0};

        status = smd_array_read_header(&stream, &array);
        if (status == SHMDS_OK)
            status = schema != NULL ? smd_array_describe(&array, &stream, name, schema)
                                    : smd_array_fill(&array, &stream, name, fill);
        smd_array_free(&array);
        smd_stream_close(&stream);
    }
    if (status == SHMDS_OK || status == SHMDS_E_CANCELLED)
        return status;
    bool avoidable = (status == SHMDS_E_FORMAT || status == SHMDS_E_INVALID) &&
                     source->member == NULL && smd_archive_count(archive) > 1;
    return smd_fail(status, "member \"%.100s\": %s%s", stem, shmds_last_error(),
                    avoidable ? " (to load only some members, write COLUMN=FILE:MEMBER for each)"
                              : "");
}

static shmds_status_t read_members(const smd_source_file_t *file, smd_schema_t *schema,
                                   smd_fill_t *fill)
{
    const shmds_source_t *source = file->source;
    smd_archive_t *archive = file->state;
    uint64_t index;

    if (source->member != NULL && smd_archive_find(archive, source->member, &index))
        return read_member(file, index, schema, fill);
    members_t members = list_members(archive);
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

    for (index = 0; index < smd_archive_count(archive); index++)
        if (is_array(archive, index))
            SMD_TRY(read_member(file, index, schema, fill));
    return SHMDS_OK;
}

static shmds_status_t describe(const smd_source_file_t *file, smd_schema_t *schema)
{
    return read_members(file, schema, NULL);
}

static shmds_status_t fill_rows(const smd_source_file_t *file, smd_fill_t *fill)
{
    return read_members(file, NULL, fill);
}

const smd_source_format_t smd_npz_format = {.recognise = recognise,
                                            .open = open_archive,
                                            .close = close_archive,
                                            .describe = describe,
                                            .fill = fill_rows};
