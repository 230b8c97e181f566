/* Which files the reader opens for a range of rows. */
#include "source/source.h"
#include "support/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

SHMDS_SUITE(parts);

static void write_text(const char *name, const char *text)
{
    FILE *file = fopen(scratch_path(name), "we");

    cr_assert(file != NULL && fputs(text, file) >= 0 && fclose(file) == 0);
}

Test(parts, a_host_opens_only_the_files_that_hold_its_rows)
{
    shmds_source_t pattern = {sizeof pattern, scratch_path("p*"), .dtype = "u1"}, *files;
    char rows[4] = "";
    smd_reader_t *reader;
    size_t count;

    write_text("p1", "ab");
    write_text("p2", "cd");
    write_text("p3", "");
    write_text("p4", "ef");
    write_text("p5", "gh");
    assert_ok(smd_sources_expand(&pattern, 1, &files, &count));
    assert_ok(smd_reader_open(smd_source_formats, files, count, NULL, &reader));
    for (size_t i = 0; i < count; i += 2)
        cr_assert_eq(unlink(files[i].path), 0);

    assert_ok(
        smd_reader_fill(reader, (shmds_range_t){3, 3}, &(shmds_buffers_t){.data = rows}, NULL));
    cr_assert_str_eq(rows, "def");
    assert_fails(
        smd_reader_fill(reader, (shmds_range_t){4, 3}, &(shmds_buffers_t){.data = rows}, NULL),
        SHMDS_E_SYSTEM, "p5: cannot open it");
    smd_reader_close(reader);
    free(files);
}
