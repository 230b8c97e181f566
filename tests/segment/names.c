#include "support/datasets.h"
#include "support/support.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

SHMDS_SUITE(names);

Test(names, invalid_names_and_namespaces_are_refused_with_the_rule)
{
    char longest[SHMDS_MAX_NAME + 2] = {0};
    const char *invalid[] = {"", ".a", "-a", "a/b", "../a", "a b", "a@b", "caf\xc3\xa9", longest};
    shmds_open_options_t options = {.struct_size = sizeof options};
    shmds_dataset_t *dataset;

    memset(longest, 'a', SHMDS_MAX_NAME + 1);
    for (size_t i = 0; i < sizeof invalid / sizeof *invalid; i++) {
        assert_fails(counting_create(invalid[i], 1, 0, NULL, &dataset), SHMDS_E_INVALID, "A-Z a-z");
        options.name_space = invalid[i];
        assert_fails(shmds_open("a", &options, &dataset), SHMDS_E_INVALID, "namespace");
    }
    longest[SHMDS_MAX_NAME] = '\0';
    setenv("SHMDS_NAMESPACE", longest + SHMDS_MAX_NAME - SHMDS_MAX_NAMESPACE, 1);
    assert_ok(counting_create(longest, 1, 0, NULL, &dataset));
    shmds_release(dataset);
}

Test(names, no_name_gives_a_fresh_one_that_opens)
{
    shmds_dataset_t *first, *second, *opened;

    assert_ok(counting_create(NULL, 10, 1, NULL, &first));
    assert_ok(counting_create(NULL, 10, 2, NULL, &second));
    assert_ok(shmds_open(shmds_name(first), NULL, &opened));
    cr_assert(counting_is_intact(opened, 1));
    shmds_release(first);
    shmds_release(second);
    shmds_release(opened);
}

Test(names, a_taken_name_is_refused_and_keeps_its_data)
{
    shmds_dataset_t *first, *second = NULL;

    assert_ok(counting_create("train", 10, 1, NULL, &first));
    assert_fails(counting_create("train", 10, 2, NULL, &second), SHMDS_E_EXISTS, "\"train\"");
    cr_assert_null(second);
    assert_ok(shmds_open("train", NULL, &second));
    cr_assert(counting_is_intact(second, 1));
    shmds_release(first);
    shmds_release(second);
}

Test(names, two_jobs_that_use_one_name_each_get_their_own)
{
    shmds_dataset_t *first, *second, *none;

    setenv("SLURM_JOB_ID", "17", 1);
    assert_ok(counting_create("train", 10, 1, NULL, &first));
    unsetenv("SLURM_JOB_ID");
    setenv("PBS_JOBID", "18[2].head", 1);
    assert_ok(counting_create("train", 10, 2, NULL, &second));
    cr_assert_str_eq(shmds_namespace(first), "job-17");
    cr_assert_str_eq(shmds_namespace(second), "job-18_2_.head");
    cr_assert(counting_is_intact(first, 1) && counting_is_intact(second, 2));
    unsetenv("PBS_JOBID");
    assert_fails(shmds_open("train", NULL, &none), SHMDS_E_NOT_FOUND, "\"job-17\"");
    shmds_release(first);
    shmds_release(second);
}

Test(names, a_persistent_dataset_in_a_job_needs_a_namespace)
{
    shmds_create_options_t options = {.struct_size = sizeof options, .lifetime = SHMDS_PERSISTENT};
    shmds_dataset_t *dataset;

    setenv("LSB_JOBID", "9", 1);
    assert_fails(counting_create("a", 1, 0, &options, &dataset), SHMDS_E_INVALID,
                 "SHMDS_NAMESPACE");
    options.name_space = "lab";
    assert_ok(counting_create("a", 1, 0, &options, &dataset));
    shmds_release(dataset);
}

Test(names, a_segment_is_for_its_owner_alone_whatever_the_umask)
{
    shmds_dataset_t *dataset;
    struct stat file;

    umask(0777);
    assert_ok(counting_create("train", 10, 1, NULL, &dataset));
    cr_assert_eq(stat(segment_path("train"), &file), 0);
    cr_assert_eq(file.st_mode & 07777, 0600);
    shmds_release(dataset);
}

static void assert_refused(const char *text)
{
    shmds_dataset_t *dataset;

    assert_fails(shmds_open("train", NULL, &dataset), SHMDS_E_CONFLICT, text);
    assert_fails(counting_create("train", 1, 0, NULL, &dataset), SHMDS_E_CONFLICT, text);
    assert_fails(shmds_remove("train", NULL), SHMDS_E_CONFLICT, text);
    cr_assert_eq(segment_file_count(), 1);
}

Test(names, a_link_or_a_fifo_at_our_name_is_refused_and_left)
{
    cr_assert_eq(symlink(scratch_path("target"), segment_path("train")), 0);
    assert_refused("a symbolic link owned by");
    cr_assert_neq(access(scratch_path("target"), F_OK), 0);
    unlink(segment_path("train"));
    cr_assert_eq(mkfifo(segment_path("train"), 0600), 0);
    assert_refused("special file");
}

Test(names, another_users_file_at_our_name_is_refused_with_its_owner)
{
    if (geteuid() != 0)
        skip_test("only root can make another user's file");
    int fd = creat(segment_path("train"), 0666);
    cr_assert_eq(fchown(fd, 65534, 65534), 0);
    close(fd);
    assert_refused("owned by nobody (uid 65534)");
}

Test(names, a_missing_folder_is_named)
{
    shmds_dataset_t *dataset;

    setenv("SHMDS_DIR", scratch_path("missing"), 1);
    assert_fails(counting_create("a", 1, 0, NULL, &dataset), SHMDS_E_SYSTEM, "SHMDS_DIR");
    assert_fails(shmds_open("a", NULL, &dataset), SHMDS_E_NOT_FOUND, "SHMDS_DIR");
}
