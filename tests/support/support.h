/* What the suites share: a private segment folder, child processes and seeded numbers. */
#ifndef TESTS_SUPPORT_H
#define TESTS_SUPPORT_H

#include <criterion/criterion.h>
#include <shmds.h>
#include <string.h>
#include <sys/types.h>

/* A suite whose tests each get an empty SHMDS_DIR and a scratch folder, removed afterwards. */
#define SHMDS_SUITE(name) TestSuite(name, .init = sandbox_enter, .fini = sandbox_leave)
void sandbox_enter(void);
void sandbox_leave(void);

/* Criterion does not finalize a test that skips. */
#define skip_test(why)                                                                             \
    do {                                                                                           \
        sandbox_leave();                                                                           \
        cr_skip_test(why);                                                                         \
    } while (0)

/* How many files SHMDS_DIR holds. */
size_t segment_file_count(void);
/* The path of a file in the scratch folder. The last eight results stay valid. */
const char *scratch_path(const char *name);

/* The path of a file of the source tree: SHMDS_SOURCE_DIR, or the current folder. */
const char *source_path(const char *name);

#define assert_ok(call) assert_status((call), SHMDS_OK, "", #call, __FILE__, __LINE__)
/* The call fails with this status, and its message contains `text`. */
#define assert_fails(call, status, text)                                                           \
    assert_status((call), status, text, #call, __FILE__, __LINE__)
void assert_status(shmds_status_t got, shmds_status_t wanted, const char *text, const char *call,
                   const char *file, int line);

/* Runs `body` in a forked child, which dies with the test, and exits with its result after
 * shmds_at_exit(). Criterion's assertions do not work there: use CHILD_CHECK. */
pid_t child_start(int (*body)(void *), void *argument);
/* The exit status, or 128 plus the signal. */
int child_wait(pid_t child);
/* SIGKILL, and wait. */
void child_kill(pid_t child);

#define CHILD_CHECK(condition) ((condition) ? (void)0 : child_fail(#condition, __FILE__, __LINE__))
_Noreturn void child_fail(const char *condition, const char *file, int line);

/* Zeroed memory that forked children share with the test. */
void *shared_alloc(size_t size);

/* The next number of a seeded sequence. */
uint64_t next_random(uint64_t *state);

#endif
