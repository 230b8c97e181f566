/* Flat views through forks, and in processes that are set up in unusual ways. */
#include "faults/inject.h"
#include "flat/fixture.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

static void enter(void)
{
#ifdef __SANITIZE_THREAD__
    cr_skip_test("TSan allows no new thread in the child of a process with threads");
#endif
    flat_enter();
}

TestSuite(processes, .init = enter, .fini = sandbox_leave);

static int check_sample(void *sample)
{
    return !sample_is_right(sample);
}

static int check_with_grandchild(void *argument)
{
    sample_t *sample = argument;

    CHILD_CHECK(child_wait(child_start(check_sample, sample)) == 0);
    CHILD_CHECK(sample_is_right(sample) && resident_bytes(sample) < sample->size / 2);
    sample_free(sample);
    return 0;
}

Test(processes, a_forked_child_and_its_child_read_the_right_bytes)
{
    sample_t sample = sample_make(10000, 100, FLAT(.budget = 1, .passes = NEVER));

    cr_assert_eq(sample.data[0], sample.expected[0]);
    cr_assert_eq(child_wait(child_start(check_with_grandchild, &sample)), 0);
    cr_assert(sample_is_right(&sample));
    sample_free(&sample);
}

static atomic_bool has_forked_enough;

static void *keep_reading(void *sample)
{
    while (!has_forked_enough)
        if (!sample_is_right(sample))
            return sample;
    return NULL;
}

Test(processes, one_thread_may_fork_while_another_faults)
{
    if (SANITIZED)
        skip_test("a sanitizer's own locks do not survive a fork beside a busy thread");
    sample_t sample = sample_make(5000, 100, FLAT(.budget = 1, .passes = NEVER));
    pthread_t thread;
    void *wrong;

    cr_assert_eq(pthread_create(&thread, NULL, keep_reading, &sample), 0);
    for (int i = 0; i < 30; i++)
        cr_assert_eq(child_wait(child_start(check_sample, &sample)), 0);
    has_forked_enough = true;
    pthread_join(thread, &wrong);
    cr_assert_null(wrong);
    sample_free(&sample);
}

static void die_quietly_of(int number)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    signal(number, SIG_DFL);
}

Test(processes, a_child_that_skips_the_fork_handlers_gets_a_signal_and_never_zeros)
{
    sample_t sample = sample_make(1000, 100, NULL);

    cr_assert_eq(child_wait(child_start(check_sample, &sample)), 0);
    die_quietly_of(SIGSEGV);
    pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (child == 0)
        syscall(SYS_exit, *(const volatile uint8_t *)sample.data);
    cr_assert_eq(child_wait(child), 128 + SIGSEGV);
    sample_free(&sample);
}

static int close_all_and_read(void *argument)
{
    const sample_t *sample = argument;

    die_quietly_of(SIGBUS);
    for (int fd = 3; fd < 256; fd++)
        close(fd);
    return *(const volatile uint8_t *)sample->data;
}

Test(processes, a_child_that_closes_every_descriptor_gets_a_signal_and_never_zeros)
{
    sample_t sample = sample_make(1000, 100, NULL);

    cr_assert_eq(child_wait(child_start(close_all_and_read, &sample)), 128 + SIGBUS);
    sample_free(&sample);
}

static int read_with_locked_memory(void *unused)
{
    (void)unused;
    CHILD_CHECK(mlockall(MCL_FUTURE) == 0);
    sample_t sample = sample_make(10000, 100, FLAT(.budget = 1, .passes = NEVER));
    CHILD_CHECK(sample_is_right(&sample));
    CHILD_CHECK(mlockall(MCL_CURRENT | MCL_ONFAULT) == 0);
    CHILD_CHECK(sample_is_right(&sample) && resident_bytes(&sample) < sample.size / 2);
    sample_free(&sample);
    return 0;
}

Test(processes, mlockall_brings_neither_zeros_nor_a_copy)
{
    struct rlimit limit;

    if (geteuid() != 0 && getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur < 1 << 30)
        skip_test("needs root, or ulimit -l of 1 GiB");
    cr_assert_eq(child_wait(child_start(read_with_locked_memory, NULL)), 0);
}
