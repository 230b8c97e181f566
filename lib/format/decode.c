/* Reading a directory, which is foreign bytes. */
#include "base/checked.h"
#include "base/system.h"
#include "format/directory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

/* Two texts of two words each, and seven numbers. */
#define SMALLEST_RECORD 88

/* After the first fault it gives zeros and empty texts, so one check at the end suffices. */
typedef struct {
    const uint8_t *at;
    size_t left;
    bool faulty;
} reader_t;

static uint64_t get_up_to(reader_t *reader, uint64_t most)
{
    uint64_t value = 0;

    reader->faulty |= reader->left < sizeof value;
    if (reader->faulty)
        return 0;
    memcpy(&value, reader->at, sizeof value);
    reader->at += sizeof value;
    reader->left -= sizeof value;
    reader->faulty = value > most;
    return reader->faulty ? 0 : value;
}

static uint64_t get(reader_t *reader)
{
    return get_up_to(reader, INT64_MAX);
}

static const char *get_text(reader_t *reader)
{
    size_t length = get_up_to(reader, reader->left), padded = smd_padded_text_size(length);
    const char *text = (const char *)reader->at;

    reader->faulty |= padded > reader->left || strnlen(text, length + 1) != length;
    if (reader->faulty)
        return "";
    reader->at += padded;
    reader->left -= padded;
    return text;
}

static shmds_status_t damaged(const char *cause)
{
    return smd_fail(SHMDS_E_FORMAT, "it is damaged: %s", cause);
}

static void get_geometry(reader_t *reader, smd_layout_t *out)
{
    out->rows = get(reader);
    out->resident.first = get(reader);
    out->resident.count = get(reader);
    out->kind = (shmds_layout_t)get_up_to(reader, SHMDS_REPLICATE);
    out->data_offset = get(reader);
    out->copy_size = get(reader);
    out->peers.offset = get(reader);
    out->peers.size = get(reader);
    out->copies.policy = (uint32_t)get_up_to(reader, UINT32_MAX);
    out->copies.refused = (uint32_t)get_up_to(reader, 1);
    out->copies.copy_count = (uint32_t)get_up_to(reader, SMD_MAX_COPIES);
    for (uint32_t copy = 0; copy < out->copies.copy_count; copy++)
        out->copies.copy_nodes[copy] = (uint32_t)get_up_to(reader, UINT32_MAX);
}

static shmds_status_t check_geometry(smd_layout_t *layout, size_t size, uint64_t file_size)
{
    uint64_t data_size;

    if (!smd_within(layout->resident.first, layout->resident.count, layout->rows) ||
        (layout->kind != SHMDS_SHARD && layout->resident.count != layout->rows))
        return damaged("the resident rows do not fit the dataset");
    if (layout->data_offset < sizeof(smd_header_t) + size || layout->data_offset % SMD_PAGE != 0 ||
        layout->copy_size % SMD_PAGE != 0 ||
        !smd_multiply(layout->copy_size, layout->copies.copy_count, &data_size) || data_size == 0)
        return damaged("the data is misplaced");
    if (!smd_within(layout->data_offset, data_size, file_size) ||
        !smd_within(layout->peers.offset, layout->peers.size, file_size))
        return damaged("the file is shorter than its directory says");
    layout->data_end = layout->data_offset + data_size;
    return SHMDS_OK;
}

static shmds_status_t get_column(reader_t *reader, smd_layout_t *layout, size_t index)
{
    uint64_t shape[SHMDS_MAX_DIMS];
    shmds_column_spec_t spec = {.shape = shape};

    spec.name = get_text(reader);
    spec.dtype = get_text(reader);
    uint64_t flags = get_up_to(reader, SMD_FLAG_MASKED | SMD_FLAG_RAGGED);
    spec.masked = (flags & SMD_FLAG_MASKED) != 0;
    spec.ragged = (flags & SMD_FLAG_RAGGED) != 0;
    spec.ndim = get_up_to(reader, SHMDS_MAX_DIMS);
    for (size_t axis = 0; axis < spec.ndim; axis++)
        shape[axis] = get(reader);
    spec.entries = get(reader);
    SMD_TRY(smd_layout_describe(layout, index, &spec, get(reader)));

    for (int part = 0; part < SMD_PART_COUNT; part++) {
        smd_extent_t *extent = &layout->columns[index].parts[part];
        extent->offset = get(reader);
        if (reader->faulty || extent->offset % SMD_PART_ALIGN != 0 ||
            !smd_within(extent->offset, extent->size, layout->copy_size))
            return smd_fail(SHMDS_E_INVALID, "column \"%s\" lies outside the data", spec.name);
    }
    return SHMDS_OK;
}

static shmds_status_t get_columns(reader_t *reader, smd_layout_t *layout)
{
    const char *key = get_text(reader);
    uint64_t count = get_up_to(reader, reader->left / SMALLEST_RECORD);

    SMD_TRY(smd_layout_set_columns(layout, count, key));
    for (size_t i = 0; i < count; i++)
        SMD_TRY(get_column(reader, layout, i));
    return smd_layout_index(layout);
}

static shmds_status_t get_layout(reader_t *reader, uint64_t file_size, smd_layout_t *layout)
{
    size_t size = reader->left;

    get_geometry(reader, layout);
    if (reader->faulty)
        return damaged("the directory makes no sense");
    SMD_TRY(check_geometry(layout, size, file_size));
    shmds_status_t status = get_columns(reader, layout);
    return status == SHMDS_E_INVALID ? damaged(shmds_last_error()) : status;
}

shmds_status_t smd_directory_decode(const uint8_t *bytes, size_t size, uint64_t file_size,
                                    smd_layout_t **out)
{
    smd_layout_t *layout = calloc(1, sizeof *layout);

    if (layout == NULL)
        return smd_fail_memory("a dataset's directory");
    shmds_status_t status = get_layout(&(reader_t){.at = bytes, .left = size}, file_size, layout);
    if (status != SHMDS_OK) {
        smd_layout_free(layout);
        return status;
    }
    *out = layout;
    return SHMDS_OK;
}

shmds_status_t smd_directory_read(int fd, const smd_header_t *header, smd_layout_t **out)
{
    uint64_t size = header->directory_size;
    struct stat file;
    shmds_status_t status;

    SMD_TRY(smd_header_check(header));
    if (fstat(fd, &file) != 0)
        return smd_fail_errno("cannot examine it");
    if (size == 0 || size > SMD_MAX_DIRECTORY_SIZE ||
        !smd_within(sizeof *header, size, (uint64_t)file.st_size))
        return damaged("the directory is missing or cut short");

    uint8_t *bytes = malloc(size);
    if (bytes == NULL)
        return smd_fail_memory("a dataset's directory");
    ssize_t got = smd_read_at(fd, bytes, size, sizeof *header);
    if (got < 0)
        status = smd_fail_errno("cannot read it");
    else if ((uint64_t)got != size || crc32_z(0, bytes, size) != header->directory_crc)
        status = damaged("the directory's checksum is wrong");
    else
        status = smd_directory_decode(bytes, size, (uint64_t)file.st_size, out);
    free(bytes);
    return status;
}
