/* An HDF5 file, and so a NetCDF-4 file: which of its datasets a source stands for. */
#include "base/error.h"
#include "base/fork.h"
#include "base/system.h"
#include "source/format.h"
#include "source/hdf5_columns.h"
#include "source/idx.h"
#include "source/npy.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>

#define SIGNATURE "\x89HDF\r\n\x1a\n"

/* The signature may follow a block of 512 bytes times a power of two, as in MATLAB's files. */
static bool recognise(const smd_source_file_t *file)
{
    char bytes[sizeof file->magic];

    if (memcmp(file->magic, SIGNATURE, sizeof bytes) == 0)
        return true;
    if (memcmp(file->magic, SMD_NPY_MAGIC, strlen(SMD_NPY_MAGIC)) == 0 ||
        memcmp(file->magic, "\x1f\x8b", 2) == 0 ||
        smd_idx_header_size(file->magic, sizeof file->magic) != 0)
        return false;
    for (uint64_t offset = 512; offset < file->size; offset *= 2)
        if (smd_read_at(file->fd, bytes, sizeof bytes, offset) == sizeof bytes &&
            memcmp(bytes, SIGNATURE, sizeof bytes) == 0)
            return true;
    return false;
}

/* libhdf5 locks a file that it writes. Such a file may lack values that are still in memory. */
static shmds_status_t check_no_writer(int fd)
{
    smd_fork_block();
    bool locked = flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    flock(fd, LOCK_UN);
    smd_fork_unblock();
    return locked ? smd_fail(SHMDS_E_CONFLICT,
                             "a program has it open for writing; close it there, and load again")
                  : SHMDS_OK;
}

static shmds_status_t open_hdf5(smd_source_file_t *file)
{
    SMD_TRY(smd_hdf5_load());
    SMD_TRY(check_no_writer(file->fd));
    int64_t *id = malloc(sizeof *id);
    if (id == NULL)
        return smd_fail_memory("an HDF5 file");

    shmds_status_t status = smd_hdf5_lock()->open_file(file->source->path, id);
    smd_hdf5_unlock();
    if (status == SHMDS_OK)
        file->state = id;
    else
        free(id);
    return status;
}

static void close_hdf5(smd_source_file_t *file)
{
    smd_hdf5_lock()->close_file(*(int64_t *)file->state);
    smd_hdf5_unlock();
    free(file->state);
}

static shmds_status_t list_datasets(const smd_source_file_t *file, const char *path, json_t *list)
{
    shmds_status_t status = smd_hdf5_lock()->list(*(int64_t *)file->state, path, list);

    smd_hdf5_unlock();
    return status;
}

static const char *text_of(const json_t *entry, const char *key)
{
    return json_string_value(json_object_get(entry, key));
}

typedef struct {
    char text[400]; /* as many as fit */
} choices_t;

static choices_t choices(const json_t *list)
{
    choices_t out = {"none"};
    size_t used = 0;

    for (size_t i = 0; i < json_array_size(list) && used < sizeof out.text; i++) {
        const json_t *entry = json_array_get(list, i);
        char shape[100] = "";

        json_dumpb(json_object_get(entry, "shape"), shape, sizeof shape - 1, 0);
        used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%s %s",
                                 i > 0 ? ", " : "", text_of(entry, "path"), shape);
    }
    if (used >= sizeof out.text)
        memcpy(out.text + sizeof out.text - 4, "...", 4);
    return out;
}

static bool have_equal_rows(const json_t *list)
{
    const json_t *first = json_array_get(json_object_get(json_array_get(list, 0), "shape"), 0);

    for (size_t i = 1; i < json_array_size(list); i++)
        if (!json_equal(first,
                        json_array_get(json_object_get(json_array_get(list, i), "shape"), 0)))
            return false;
    return true;
}

static shmds_status_t choose_datasets(const smd_source_file_t *file, json_t *list)
{
    const shmds_source_t *source = file->source;
    const char *path = source->member != NULL && *source->member != '\0' ? source->member : "/";
    shmds_status_t status = list_datasets(file, path, list);

    if (status == SHMDS_E_NOT_FOUND || (status == SHMDS_OK && json_array_size(list) == 0)) {
        list_datasets(file, "/", list); /* only for the message, so a part of the list will do */
        return smd_fail(SHMDS_E_NOT_FOUND, "it has no dataset at \"%.100s\"; its datasets: %s",
                        path, choices(list).text);
    }
    SMD_TRY(status);
    if (json_array_size(list) > 1 && (source->column != NULL || !have_equal_rows(list)))
        return smd_fail(SHMDS_E_INVALID,
                        "it has %zu datasets%s; write COLUMN=FILE:PATH for each that you want: %s",
                        json_array_size(list),
                        source->column != NULL ? "" : " with unequal numbers of rows",
                        choices(list).text);
    return SHMDS_OK;
}

/* Describes the dataset if there is a schema, and otherwise reads its rows. */
static shmds_status_t read_dataset(const smd_source_file_t *file, const json_t *entry,
                                   smd_schema_t *schema, smd_fill_t *fill)
{
    const char *path = text_of(entry, "path"), *column = file->source->column;
    const char *name = column != NULL ? column : text_of(entry, "name");
    smd_hdf5_dataset_t dataset = {0};

    shmds_status_t status = smd_hdf5_lock()->open_dataset(*(int64_t *)file->state, path, &dataset);
    smd_hdf5_unlock();
    if (status == SHMDS_OK)
        status = schema != NULL ? smd_hdf5_describe(&dataset, name, schema)
                                : smd_hdf5_fill(&dataset, name, fill);
    smd_hdf5_lock()->close_dataset(&dataset);
    smd_hdf5_unlock();
    if (status == SHMDS_OK || status == SHMDS_E_CANCELLED)
        return status;
    return smd_fail(status, "dataset \"%.100s\": %s", path, shmds_last_error());
}

static shmds_status_t read_datasets(const smd_source_file_t *file, smd_schema_t *schema,
                                    smd_fill_t *fill)
{
    json_t *list = json_array();
    shmds_status_t status =
        list != NULL ? choose_datasets(file, list) : smd_fail_memory("the list of datasets");

    for (size_t i = 0; i < json_array_size(list) && status == SHMDS_OK; i++)
        status = read_dataset(file, json_array_get(list, i), schema, fill);
    json_decref(list);
    return status;
}

static shmds_status_t describe(const smd_source_file_t *file, smd_schema_t *schema)
{
    return read_datasets(file, schema, NULL);
}

static shmds_status_t fill_rows(const smd_source_file_t *file, smd_fill_t *fill)
{
    return read_datasets(file, NULL, fill);
}

const smd_source_format_t smd_hdf5_format = {.recognise = recognise,
                                             .open = open_hdf5,
                                             .close = close_hdf5,
                                             .describe = describe,
                                             .fill = fill_rows};
