/* A load keeps its own copy of what the caller passed. */
#include "source/source.h"
#include "support/support.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <zip.h>

SHMDS_SUITE(arguments);

typedef struct {
    char raw[PATH_MAX], npz[PATH_MAX], column[2], member[2], dtype[8];
    uint64_t shape[1];
    bool overwritten;
} arguments_t;

static bool overwrite(void *context, const char *stage, uint64_t done, uint64_t total)
{
    (void)stage, (void)done, (void)total;
    *(arguments_t *)context = (arguments_t){"absent", "absent", "z", "z", "int16", {1}, true};
    return true;
}

static void write_files(const arguments_t *arguments)
{
    static const char idx[] = "\0\0\x08\1\0\0\0\3xyz";
    FILE *file = fopen(arguments->raw, "we");
    zip_t *zip = zip_open(arguments->npz, ZIP_CREATE, NULL);

    cr_assert(file != NULL && fputs("abcdef", file) >= 0 && fclose(file) == 0);
    cr_assert(zip_file_add(zip, "m", zip_source_buffer(zip, idx, sizeof idx - 1, 0), 0) == 0);
    cr_assert(zip_close(zip) == 0);
}

static void check_column(shmds_dataset_t *dataset, const char *name, const char *values)
{
    shmds_view_t *view;

    assert_ok(shmds_view(dataset, name, &view));
    cr_assert_eq(shmds_view_column(view)->bytes, strlen(values));
    cr_assert_arr_eq(shmds_view_data(view), values, strlen(values));
    shmds_view_release(view);
}

Test(arguments, strings_and_shapes_may_change_during_a_load)
{
    arguments_t given = {.column = "x", .member = "m", .dtype = "uint8", .shape = {2}};
    shmds_source_t sources[] = {
        {sizeof *sources, given.raw, given.column, .dtype = given.dtype, .ndim = 1,
         .shape = given.shape},
        {sizeof *sources, given.npz, .member = given.member},
    };
    shmds_create_options_t options = {sizeof options, .progress = {overwrite, &given}};
    shmds_dataset_t *dataset;

    snprintf(given.raw, PATH_MAX, "%s", scratch_path("raw"));
    snprintf(given.npz, PATH_MAX, "%s", scratch_path("npz"));
    write_files(&given);
    assert_ok(shmds_load_sources("data", sources, 2, &options, &dataset));
    cr_assert(given.overwritten);
    check_column(dataset, "x", "abcdef");
    check_column(dataset, "m", "xyz");
    shmds_release(dataset);
}

Test(arguments, parsed_sources_do_not_point_into_their_texts)
{
    char first[] = "X=absent.npz:images", second[] = "absent.npy";
    shmds_source_t *sources;

    assert_ok(smd_sources_parse((const char *[]){first, second}, 2, &sources));
    cr_assert_str_eq(first, "X=absent.npz:images");
    memset(first, '?', sizeof first - 1);
    memset(second, '?', sizeof second - 1);
    cr_assert_str_eq(sources[0].column, "X");
    cr_assert_str_eq(sources[0].path, "absent.npz");
    cr_assert_str_eq(sources[0].member, "images");
    cr_assert_str_eq(sources[1].path, "absent.npy");
    free(sources);
}

Test(arguments, a_shape_that_cannot_be_copied_is_refused)
{
    shmds_source_t source = {sizeof source, "absent", .dtype = "uint8", .ndim = 1};
    shmds_dataset_t *dataset;

    assert_fails(shmds_load_sources(NULL, &source, 1, NULL, &dataset), SHMDS_E_INVALID, "shape");
    source.shape = (uint64_t[]){1};
    source.ndim = SIZE_MAX;
    assert_fails(shmds_load_sources(NULL, &source, 1, NULL, &dataset), SHMDS_E_INVALID, "shape");
}
