/* What only a C caller sees of the readers. tests/cli compares their values with numpy's. */
#include "base/checked.h"
#include "source/npy.h"
#include "source/source.h"
#include "source/stream.h"
#include "support/support.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zip.h>
#include <zlib.h>

SHMDS_SUITE(reader);

#define NPY_OF_SIX                                                                                 \
    "\x93NUMPY\1\0\x35\0{'descr':'|u1','fortran_order':False,'shape':(3,2)} \n"                    \
    "abcdef"
#define IDX_OF_SIX                                                                                 \
    "\0\0\x08\2\0\0\0\3\0\0\0\2"                                                                   \
    "abcdef"
#define NPY_OF_RECORDS                                                                             \
    "\x93NUMPY\3\0\x82\0\0\0{'descr':[(('t','\\xe9'),'>M8[s]'),('','|V3'),('p',[('x','<U2'),"      \
    "('y','|b1',(2,))],(3,2))],'fortran_order':True,'shape':(5,4)}     \n"

static shmds_source_t source_at(const char *name)
{
    return (shmds_source_t){.struct_size = sizeof(shmds_source_t), .path = scratch_path(name)};
}

static void write_plain(const char *path, const void *bytes, size_t size)
{
    FILE *file = fopen(path, "we");

    cr_assert(file != NULL && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
}

static void write_gzip(const char *path, const void *bytes, size_t size)
{
    gzFile file = gzopen(path, "w");

    cr_assert(gzwrite(file, bytes, (unsigned)size) == (int)size && gzclose(file) == Z_OK);
}

static void write_zip(const char *path, const void *bytes, size_t size)
{
    zip_t *zip = zip_open(path, ZIP_CREATE | ZIP_TRUNCATE, NULL);

    cr_assert(zip_file_add(zip, "x.npy", zip_source_buffer(zip, bytes, size, 0), 0) == 0);
    cr_assert(zip_close(zip) == 0);
}

static void (*const writers[])(const char *, const void *, size_t) = {write_plain, write_gzip,
                                                                      write_zip};

static off_t file_size(const char *path)
{
    struct stat file;

    cr_assert(stat(path, &file) == 0);
    return file.st_size;
}

static shmds_status_t read_rows(const shmds_source_t *source, shmds_range_t rows, void *out,
                                const shmds_progress_t *progress)
{
    smd_reader_t *reader;
    shmds_status_t status = smd_reader_open(smd_source_formats, source, 1, NULL, &reader);

    if (status != SHMDS_OK)
        return status;
    status = smd_reader_fill(reader, rows, &(shmds_buffers_t){.data = out}, progress);
    smd_reader_close(reader);
    return status;
}

static void check_every_cut(const shmds_source_t *source)
{
    smd_reader_t *reader;
    char values[7] = "";

    assert_ok(read_rows(source, (shmds_range_t){0, 3}, values, NULL));
    cr_assert_str_eq(values, "abcdef");
    for (off_t size = file_size(source->path); size-- > 0;) {
        cr_assert(truncate(source->path, size) == 0);
        assert_fails(smd_reader_open(smd_source_formats, source, 1, NULL, &reader), SHMDS_E_FORMAT,
                     source->path);
    }
}

Test(reader, a_file_cut_at_any_byte_is_refused_at_open)
{
    shmds_source_t source = source_at("x");

    for (size_t i = 0; i < SMD_COUNT(writers); i++) {
        writers[i](source.path, NPY_OF_SIX, sizeof NPY_OF_SIX - 1);
        check_every_cut(&source);
        writers[i](source.path, IDX_OF_SIX, sizeof IDX_OF_SIX - 1);
        check_every_cut(&source);
    }
}

static void flip_bits(int fd, off_t offset, uint8_t bits)
{
    uint8_t byte;

    cr_assert(pread(fd, &byte, 1, offset) == 1);
    byte ^= bits;
    cr_assert(pwrite(fd, &byte, 1, offset) == 1);
}

static void check_refused_or_right(const shmds_source_t *source)
{
    shmds_dataset_t *dataset;
    shmds_view_t *view;

    if (shmds_load_sources(NULL, source, 1, NULL, &dataset) != SHMDS_OK) {
        cr_assert(strstr(shmds_last_error(), source->path) != NULL, "%s", shmds_last_error());
        return;
    }
    assert_ok(shmds_view(dataset, "x", &view));
    cr_assert(shmds_byte_count(dataset) == 6 && memcmp(shmds_view_data(view), "abcdef", 6) == 0);
    shmds_view_release(view);
    shmds_release(dataset);
}

Test(reader, a_flipped_bit_in_a_file_with_a_checksum_never_gives_wrong_values)
{
    shmds_source_t source = source_at("x");

    source.column = "x";
    for (size_t i = 1; i < SMD_COUNT(writers); i++) {
        writers[i](source.path, NPY_OF_SIX, sizeof NPY_OF_SIX - 1);
        int fd = open(source.path, O_RDWR | O_CLOEXEC);
        for (off_t bit = 0; bit < 8 * file_size(source.path); bit++) {
            flip_bits(fd, bit / 8, (uint8_t)(1 << bit % 8));
            check_refused_or_right(&source);
            flip_bits(fd, bit / 8, (uint8_t)(1 << bit % 8));
        }
        close(fd);
    }
    cr_assert_eq(segment_file_count(), 0);
}

Test(reader, a_range_past_the_last_row_is_refused)
{
    shmds_source_t source = source_at("x");
    char values[6];

    write_plain(source.path, NPY_OF_SIX, sizeof NPY_OF_SIX - 1);
    assert_fails(read_rows(&source, (shmds_range_t){2, 2}, values, NULL), SHMDS_E_RANGE, "have 3");
}

Test(reader, the_key_has_the_form_that_stored_datasets_have)
{
    shmds_source_t sources[] = {source_at("x.npy"), source_at("x.npy"), source_at("x.npy")};
    char path[PATH_MAX], *stamp, *expected, *key;
    struct stat file;

    write_plain(sources[0].path, NPY_OF_SIX, sizeof NPY_OF_SIX - 1);
    cr_assert(utimensat(AT_FDCWD, sources[0].path, (struct timespec[]){{0}, {7, 8}}, 0) == 0);
    cr_assert(realpath(sources[0].path, path) != NULL && stat(path, &file) == 0);
    sources[1] = (shmds_source_t){sizeof *sources,
                                  path,
                                  "y",
                                  .big_endian = true,
                                  .dtype = "int16",
                                  .ndim = 2,
                                  .shape = (uint64_t[]){3, 4},
                                  .offset = 5};
    sources[2] = (shmds_source_t){sizeof *sources, path, "y", "m", .is_mask = true};
    cr_assert(asprintf(&stamp, "stamp=%llu,69,7000000008,%lld%09ld;",
                       (unsigned long long)file.st_ino, (long long)file.st_ctim.tv_sec,
                       file.st_ctim.tv_nsec) > 0);
    cr_assert(
        asprintf(&expected,
                 "file=%1$zu:%2$s stem=1:x offset=0 %3$s"
                 "file=%1$zu:%2$s column=1:y big-endian=5:int16 extent=3 extent=4 offset=5 %3$s"
                 "mask=%1$zu:%2$s column=1:y member=1:m offset=0 %3$s",
                 strlen(path), path, stamp) > 0);
    assert_ok(smd_sources_key(sources, SMD_COUNT(sources), &key));
    cr_assert_str_eq(key, expected);
    free(key);
    free(expected);
    free(stamp);
}

Test(reader, a_file_replaced_after_opening_is_a_conflict)
{
    shmds_source_t source = source_at("x");
    smd_reader_t *reader;
    char values[6];

    write_plain(source.path, NPY_OF_SIX, sizeof NPY_OF_SIX - 1);
    write_plain(scratch_path("new"), NPY_OF_SIX, sizeof NPY_OF_SIX - 1);
    assert_ok(smd_reader_open(smd_source_formats, &source, 1, NULL, &reader));
    cr_assert(rename(scratch_path("new"), source.path) == 0);
    assert_fails(
        smd_reader_fill(reader, (shmds_range_t){0, 3}, &(shmds_buffers_t){.data = values}, NULL),
        SHMDS_E_CONFLICT, "changed");
    smd_reader_close(reader);
}

/* ---- During a long read --------------------------------------------------------------------- */

enum {
    LONG_SIZE = 40 << 20 /* enough for threads */
};

typedef struct {
    const char *path;
    off_t new_size; /* given to the file once some of it has been read, unless 0 */
    bool cancel;
    uint64_t done;
    unsigned reports;
} watcher_t;

static bool watch(void *context, const char *stage, uint64_t done, uint64_t total)
{
    watcher_t *watcher = context;

    cr_assert(strcmp(stage, "reading") == 0 && total == LONG_SIZE && done >= watcher->done);
    watcher->done = done;
    watcher->reports++;
    if (done > 0 && watcher->new_size != 0)
        cr_assert(truncate(watcher->path, watcher->new_size) == 0);
    return done == 0 || !watcher->cancel;
}

static shmds_status_t read_long_file(watcher_t *watcher)
{
    shmds_source_t source = source_at("long");
    void *values = malloc(LONG_SIZE);

    source.dtype = "uint8";
    watcher->path = source.path;
    write_plain(source.path, "", 0);
    cr_assert(truncate(source.path, LONG_SIZE) == 0);
    shmds_status_t status = read_rows(&source, (shmds_range_t){0, LONG_SIZE}, values,
                                      &(shmds_progress_t){watch, watcher});
    free(values);
    return status;
}

Test(reader, progress_rises_to_the_total)
{
    watcher_t watcher = {0};

    assert_ok(read_long_file(&watcher));
    cr_assert(watcher.done == LONG_SIZE && watcher.reports >= 3);
}

Test(reader, the_callback_cancels_and_is_not_called_again)
{
    watcher_t watcher = {.cancel = true};

    assert_fails(read_long_file(&watcher), SHMDS_E_CANCELLED, "cancelled while reading");
    cr_assert_eq(watcher.reports, 2);
}

Test(reader, a_file_that_shrinks_or_grows_meanwhile_is_a_conflict)
{
    assert_fails(read_long_file(&(watcher_t){.new_size = 1}), SHMDS_E_CONFLICT, "changed");
    assert_fails(read_long_file(&(watcher_t){.new_size = LONG_SIZE + 1}), SHMDS_E_CONFLICT,
                 "changed");
}

Test(reader, a_short_read_is_noticed_on_any_thread)
{
    void *values = malloc(LONG_SIZE);
    int fd = open(scratch_path("long"), O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    cr_assert(ftruncate(fd, LONG_SIZE - 1) == 0);
    for (int round = 0; round < 8; round++) {
        smd_stream_t stream = smd_stream_plain(fd, LONG_SIZE);

        assert_fails(smd_stream_read_bulk(&stream, values, LONG_SIZE, 0), SHMDS_E_FORMAT,
                     "truncated");
    }
    close(fd);
    free(values);
}

/* ---- Keys ----------------------------------------------------------------------------------- */

static bool has_key(shmds_source_t source, const char *wanted)
{
    char *key;

    assert_ok(smd_sources_key(&source, 1, &key));
    bool same = strcmp(key, wanted) == 0;
    free(key);
    return same;
}

Test(reader, the_key_changes_with_whatever_changes_the_dataset)
{
    shmds_source_t base = source_at("x.bin"), others[8];
    char *key;

    base.dtype = "int16";
    write_plain(base.path, "abcd", 4);
    cr_assert(symlink(base.path, scratch_path("y.bin")) == 0);
    assert_ok(smd_sources_key(&base, 1, &key));
    for (size_t i = 0; i < SMD_COUNT(others); i++)
        others[i] = base;
    others[0].path = scratch_path("./x.bin");
    others[1].path = scratch_path("y.bin");
    others[2].column = "z";
    others[3].dtype = "uint16";
    others[4].big_endian = true;
    others[5].offset = 2;
    others[6].is_mask = true;
    others[7].shape = (uint64_t[]){2};
    others[7].ndim = 1;
    for (size_t i = 0; i < SMD_COUNT(others); i++)
        cr_assert_eq(has_key(others[i], key), i == 0, "source %zu", i);
    free(key);
}

Test(reader, the_key_changes_even_if_size_and_time_are_restored)
{
    shmds_source_t source = source_at("x");
    struct stat before, after;
    char *key;

    write_plain(source.path, "abcd", 4);
    cr_assert(stat(source.path, &before) == 0);
    assert_ok(smd_sources_key(&source, 1, &key));
    do { /* until the file system's clock has ticked */
        write_plain(source.path, "dcba", 4);
        cr_assert(stat(source.path, &after) == 0);
    } while (memcmp(&after.st_mtim, &before.st_mtim, sizeof after.st_mtim) == 0);
    cr_assert(utimensat(AT_FDCWD, source.path, (struct timespec[]){before.st_atim, before.st_mtim},
                        0) == 0);
    cr_assert_not(has_key(source, key));
    free(key);
}

Test(reader, missing_files_and_arguments_have_their_statuses)
{
    const char *absent = scratch_path("absent.npy"), *null = NULL;
    shmds_dataset_t *dataset;

    assert_fails(shmds_load("a", &absent, 1, NULL, &dataset), SHMDS_E_NOT_FOUND, absent);
    assert_fails(shmds_load("a", &absent, 0, NULL, &dataset), SHMDS_E_INVALID, "source");
    assert_fails(shmds_load("a", &null, 1, NULL, &dataset), SHMDS_E_INVALID, "NULL");
    cr_assert_eq(segment_file_count(), 0);
}

/* ---- Parsers -------------------------------------------------------------------------------- */

/* What makes copying safe: spans rise within the item, and fill their fields exactly. */
static void check_spans(const smd_array_t *array)
{
    uint64_t end = 0, unfilled = 0;

    for (size_t i = 0; i < array->field_count; i++)
        unfilled += array->fields[i].size;
    for (size_t i = 0; i < array->span_count; i++) {
        const smd_field_span_t *span = &array->spans[i];

        cr_assert(span->from >= end && smd_within(span->from, span->size, array->item_size) &&
                  smd_within(span->to, span->size, array->fields[span->field].size));
        end = span->from + span->size;
        unfilled -= span->size;
    }
    cr_assert_eq(unfilled, 0);
}

Test(reader, a_mutated_header_is_refused_or_describes_a_sound_array)
{
    static const char alphabet[] = "0123456789()[],'\\Vx \0\xff";
    size_t size = sizeof NPY_OF_RECORDS - 1, accepted = 0;
    uint8_t *bytes = malloc(size);
    uint64_t seed = 1;

    for (int round = 0; round < 20000; round++) {
        smd_array_t array = {0};

        memcpy(bytes, NPY_OF_RECORDS, size);
        for (int change = 0; change < round % 3; change++) {
            size_t at = next_random(&seed) % size;
            bytes[at] = (uint8_t)alphabet[next_random(&seed) % sizeof alphabet];
        }
        shmds_status_t status = smd_npy_parse(bytes, size, &array);
        if (status == SHMDS_OK)
            check_spans(&array);
        else if (status != SHMDS_E_FORMAT || round % 3 == 0)
            cr_assert_fail("%s", shmds_last_error());
        accepted += status == SHMDS_OK && round % 3 != 0;
        smd_array_free(&array);
    }
    cr_assert(accepted > 100);
    free(bytes);
}
