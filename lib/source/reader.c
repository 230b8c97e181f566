/* Going through a list of sources. What is inside a file is left to its format: see format.h. */
#include "source/source.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/system.h"
#include "source/file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct smd_reader {
    const smd_source_format_t *const *formats;
    const shmds_source_t *sources;
    smd_file_version_t *versions;
    size_t source_count;
    smd_schema_t schema;

    /* Between calls no file is open: the descriptor is -1 and there is no format. */
    smd_source_file_t file;
    const smd_source_format_t *format;
};

static void close_file(smd_reader_t *reader)
{
    if (reader->format != NULL && reader->format->close != NULL)
        reader->format->close(&reader->file);
    if (reader->file.fd >= 0)
        close(reader->file.fd);
    reader->file = (smd_source_file_t){.fd = -1};
    reader->format = NULL;
}

static const smd_source_format_t *find_format(const smd_reader_t *reader)
{
    const smd_source_format_t *const *format = reader->formats;

    while (*format != NULL && !(*format)->recognise(&reader->file))
        format++;
    return *format;
}

static shmds_status_t open_file(smd_reader_t *reader, const shmds_source_t *source,
                                const smd_file_version_t *version)
{
    smd_source_file_t *file = &reader->file;

    /* Sources often name several members of one archive, and opening it can be slow. */
    if (reader->format != NULL && strcmp(file->source->path, source->path) == 0) {
        file->source = source;
        if (find_format(reader) == reader->format)
            return SHMDS_OK;
    }
    close_file(reader);
    file->source = source;
    file->size = version->size;
    /* Without O_NONBLOCK, a pipe that has taken the file's place would hang the call. */
    file->fd = open(source->path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (file->fd < 0)
        return smd_fail_errno("cannot open it");
    SMD_TRY(smd_source_check_version(file->fd, version));
    if (smd_read_at(file->fd, file->magic, sizeof file->magic, 0) < 0)
        return smd_fail_errno("cannot read it");

    const smd_source_format_t *format = find_format(reader);
    if (format == NULL)
        return smd_fail(SHMDS_E_FORMAT, "it is of an unknown format; convert it");
    if (format->open != NULL)
        SMD_TRY(format->open(file));
    reader->format = format;
    return SHMDS_OK;
}

/* The final status of a source, with its path before any message. */
static shmds_status_t finish_source(const smd_source_file_t *file,
                                    const smd_file_version_t *version, shmds_status_t status)
{
    if (status == SHMDS_E_CANCELLED)
        return status;
    /* If the file has changed, the values may be wrong, and any other error is only a symptom. */
    shmds_status_t unchanged =
        file->fd >= 0 ? smd_source_check_version(file->fd, version) : SHMDS_OK;
    if (unchanged != SHMDS_OK)
        status = unchanged;
    if (status == SHMDS_OK)
        return SHMDS_OK;
    return smd_fail(status, "%.400s: %s", file->source->path, shmds_last_error());
}

/* Takes the sources that are masks, or those that are not. Reads their rows if there is a `fill`,
 * and otherwise describes them. */
static shmds_status_t read_sources(smd_reader_t *reader, bool masks, smd_fill_t *fill)
{
    shmds_status_t status = SHMDS_OK;

    reader->schema.source_is_mask = masks;
    for (size_t i = 0; i < reader->source_count && status == SHMDS_OK; i++) {
        if (reader->sources[i].is_mask != masks)
            continue;
        status = open_file(reader, &reader->sources[i], &reader->versions[i]);
        if (status == SHMDS_OK)
            status = fill != NULL ? reader->format->fill(&reader->file, fill)
                                  : reader->format->describe(&reader->file, &reader->schema);
        status = finish_source(&reader->file, &reader->versions[i], status);
    }
    close_file(reader);
    return status;
}

shmds_status_t smd_reader_open(const smd_source_format_t *const *formats,
                               const shmds_source_t *sources, size_t count, smd_reader_t **out)
{
    smd_reader_t *reader = malloc(sizeof *reader);

    if (reader == NULL)
        return smd_fail_memory("a reader");
    *reader = (smd_reader_t){
        .formats = formats, .sources = sources, .source_count = count, .file.fd = -1};
    shmds_status_t status = smd_sources_stat(sources, count, &reader->versions);
    if (status == SHMDS_OK)
        status = read_sources(reader, false, NULL);
    if (status == SHMDS_OK)
        status = smd_schema_index(&reader->schema);
    if (status == SHMDS_OK)
        status = read_sources(reader, true, NULL);
    if (status == SHMDS_OK)
        *out = reader;
    else
        smd_reader_close(reader);
    return status;
}

void smd_reader_close(smd_reader_t *reader)
{
    if (reader == NULL)
        return;
    smd_schema_free(&reader->schema);
    free(reader->versions);
    free(reader);
}

uint64_t smd_reader_rows(const smd_reader_t *reader)
{
    return reader->schema.rows;
}

const shmds_column_spec_t *smd_reader_columns(const smd_reader_t *reader, size_t *count)
{
    *count = reader->schema.count;
    return reader->schema.specs;
}

shmds_status_t smd_reader_fill(smd_reader_t *reader, shmds_range_t range,
                               const shmds_buffers_t *targets, const shmds_progress_t *progress)
{
    uint64_t total = range.count * reader->schema.row_size;
    smd_fill_t fill = {.rows = range,
                       .progress = {.throttle.progress = progress, .total = total},
                       .schema = &reader->schema,
                       .buffers = targets};

    if (!smd_within(range.first, range.count, reader->schema.rows))
        return smd_fail(SHMDS_E_RANGE,
                        "cannot read %" PRIu64 " rows from row %" PRIu64
                        ": the files have %" PRIu64,
                        range.count, range.first, reader->schema.rows);
    SMD_TRY(smd_report(progress, "reading", 0, total));
    SMD_TRY(read_sources(reader, false, &fill));
    SMD_TRY(read_sources(reader, true, &fill));
    return smd_report(progress, "reading", fill.progress.done, total);
}
