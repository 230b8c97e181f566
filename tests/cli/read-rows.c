/* read-rows FIRST COUNT SOURCE: writes these rows of each column to standard output, as a host of
 * a shard would read them, and to standard error the number of bytes that it read for them. */
#include "base/dtype.h"
#include "base/system.h"
#include "source/source.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_COLUMNS = 256
};

static void check(bool ok)
{
    if (!ok) {
        fprintf(stderr, "read-rows: %s\n", shmds_last_error());
        exit(1);
    }
}

static uint64_t bytes_read(void)
{
    char text[512];
    uint64_t count = 0;

    check(smd_read_text(text, sizeof text, "/proc/self/io") &&
          smd_text_field(text, "rchar:", &count));
    return count;
}

static uint64_t row_size(const shmds_column_spec_t *column)
{
    smd_dtype_t dtype;

    check(smd_dtype_parse(column->dtype, &dtype) == SHMDS_OK);
    uint64_t size = dtype.size;
    for (size_t i = 0; i < column->ndim; i++)
        size *= column->shape[i];
    return size;
}

int main(int argc, char **argv)
{
    static shmds_buffers_t targets[MAX_COLUMNS];
    shmds_source_t *source, *files;
    smd_reader_t *reader;
    size_t count, file_count;

    check(argc == 4 && smd_sources_parse((const char *[]){argv[3]}, 1, &source) == SHMDS_OK);
    check(smd_sources_expand(source, 1, &files, &file_count) == SHMDS_OK);
    check(smd_reader_open(smd_source_formats, files, file_count, NULL, &reader) == SHMDS_OK);
    shmds_range_t rows = {strtoull(argv[1], NULL, 10), strtoull(argv[2], NULL, 10)};
    const shmds_column_spec_t *columns = smd_reader_columns(reader, &count);
    check(count <= MAX_COLUMNS);
    for (size_t i = 0; i < count; i++) {
        uint64_t size = rows.count * row_size(&columns[i]) + 1;

        targets[i].data = malloc(size);
        targets[i].mask = columns[i].masked ? calloc(size, 1) : NULL;
    }

    uint64_t before = bytes_read();
    check(smd_reader_fill(reader, rows, targets, NULL) == SHMDS_OK);
    fprintf(stderr, "%" PRIu64 "\n", bytes_read() - before);
    for (size_t i = 0; i < count; i++)
        fwrite(targets[i].data, 1, rows.count * row_size(&columns[i]), stdout);
    smd_reader_close(reader);
    free(files);
    free(source);
    return 0;
}
