#include "signals.h"

#include "base/checked.h"
#include "console.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    EXIT_CANNOT_RUN = 126,
    EXIT_NO_COMMAND = 127
};

/* Schedulers announce a time limit with SIGUSR1, SIGUSR2 or SIGXCPU. */
static const int wanted[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU};

static sigset_t handled, original_mask;
static volatile sig_atomic_t caught;

static void note(int number)
{
    caught = number;
}

static void set_action(void (*handler)(int))
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART | SA_RESETHAND};

    for (size_t i = 0; i < SMD_COUNT(wanted); i++)
        if (sigismember(&handled, wanted[i]))
            sigaction(wanted[i], &action, NULL);
}

void signals_catch(void)
{
    struct sigaction before;
    sigset_t broken_pipe;

    /* What is ignored, as under nohup, stays ignored. */
    sigemptyset(&handled);
    for (size_t i = 0; i < SMD_COUNT(wanted); i++)
        if (sigaction(wanted[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaddset(&handled, wanted[i]);
    set_action(note);

    /* The dataset stays held even if standard error is a pipe that has been closed. */
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    sigprocmask(SIG_BLOCK, &broken_pipe, &original_mask);
}

int signals_caught(void)
{
    return caught;
}

void signals_defer(void)
{
    sigprocmask(SIG_BLOCK, &handled, NULL);
}

void signals_restore(void)
{
    set_action(SIG_IGN); /* drops those that came too late to be passed on */
    set_action(SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &handled, NULL);
}

void signals_wait(void)
{
    int number;

    sigwait(&handled, &number);
}

static int spawn(char **command, pid_t *child)
{
    posix_spawnattr_t attributes;
    int failure = posix_spawnattr_init(&attributes);

    if (failure != 0)
        return failure;
    posix_spawnattr_setsigmask(&attributes, &original_mask);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    failure = posix_spawnp(child, command[0], NULL, &attributes, command, environ);
    posix_spawnattr_destroy(&attributes);
    return failure;
}

/* A key such as Ctrl-C signals the whole process group, so the command has it already. Many
 * programs take a second one as an order to quit without cleaning up. */
static bool reached_child(const siginfo_t *signal, pid_t child)
{
    return signal->si_code == SI_KERNEL &&
           (signal->si_signo == SIGINT || signal->si_signo == SIGQUIT) &&
           getpgid(child) == getpgrp();
}

static int supervise(pid_t child, const sigset_t *awaited)
{
    siginfo_t signal;
    int status;

    while (waitpid(child, &status, WNOHANG) == 0)
        if (sigwaitinfo(awaited, &signal) > 0 && signal.si_signo != SIGCHLD &&
            !reached_child(&signal, child))
            kill(child, signal.si_signo);
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

int signals_run(char **command)
{
    sigset_t awaited = handled;
    pid_t child;

    signal(SIGCHLD, SIG_DFL); /* if it were ignored, the status would be lost */
    sigaddset(&awaited, SIGCHLD);
    sigprocmask(SIG_BLOCK, &awaited, NULL);
    int failure = spawn(command, &child);
    if (failure == 0)
        return supervise(child, &awaited);
    console_say("cannot run %s: %s", command[0], strerror(failure));
    return failure == ENOENT ? EXIT_NO_COMMAND : EXIT_CANNOT_RUN;
}
