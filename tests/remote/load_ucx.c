/* Loads UCX while another thread changes the environment, and prints the outcome as JSON.
 *
 * This program defines getenv(), and so learns when UCX's constructor reads its settings. It keeps
 * the constructor waiting there until the other thread has made the change that the argument names.
 * Two arguments change nothing there: "preload" has the program load UCX itself first, and
 * "no-files" loads it under `ulimit -f 0`. */
#include "remote/ucx.h"

#include <dlfcn.h>
#include <jansson.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static const char *pending_change;

static void *change_environment(void *change)
{
    static char variable[] = "NEW=put";

    if (strcmp(change, "add") == 0)
        setenv("NEW", "set", 1);
    else if (strcmp(change, "put") == 0)
        putenv(variable);
    else if (strcmp(change, "replace") == 0)
        setenv("OLD", "replaced", 1);
    else if (strcmp(change, "unset") == 0)
        unsetenv("OLD");
    return NULL;
}

/* A sanitizer calls this before it is ready, so this uses none of the C library's functions. */
__attribute__((no_sanitize("address", "thread"))) static const char *after(const char *text,
                                                                           const char *prefix)
{
    while (*prefix != '\0')
        if (*text++ != *prefix++)
            return NULL;
    return text;
}

__attribute__((visibility("default"), no_sanitize("address", "thread"))) char *
getenv(const char *name)
{
    pthread_t thread;

    if (pending_change != NULL && after(name, "UCX_") != NULL &&
        pthread_create(&thread, NULL, change_environment, (void *)pending_change) == 0) {
        pthread_join(thread, NULL);
        pending_change = NULL;
    }
    for (char **each = environ; each != NULL && *each != NULL; each++) {
        const char *rest = after(*each, name);

        if (rest != NULL && *rest == '=')
            return (char *)rest + 1;
    }
    return NULL;
}

static json_t *list_environment(void)
{
    json_t *list = json_array();

    for (char **each = environ; *each != NULL; each++)
        json_array_append_new(list, json_string(*each));
    return list;
}

static json_t *list_changed_handlers(const struct sigaction *before)
{
    json_t *list = json_array();
    struct sigaction now;

    for (int number = 1; number < SIGSYS; number++)
        if (sigaction(number, NULL, &now) == 0 && now.sa_handler != before[number].sa_handler)
            json_array_append_new(list, json_integer(number));
    return list;
}

/* UCX parses all its settings again, from the sources that its constructor used, to print them. */
static json_t *describe_settings(void)
{
    void *ucs = dlopen("libucs.so.0", RTLD_NOW | RTLD_NOLOAD);
    void (*print_all)(FILE *, const char *, int, void *,
                      const char *filter); /* 1.13 has no filter */
    char *text = NULL;
    size_t size;

    *(void **)&print_all = dlsym(ucs, "ucs_config_parser_print_all_opts");
    FILE *stream = open_memstream(&text, &size);
    print_all(stream, "UCX_", 1 /* UCS_CONFIG_PRINT_CONFIG */, dlsym(ucs, "ucs_config_global_list"),
              NULL);
    fclose(stream);
    json_t *settings = json_string(text);
    free(text);
    return settings;
}

int main(int count, char **arguments)
{
    struct sigaction before[SIGSYS] = {0};
    const smd_ucx_table_t *table;
    struct rlimit limit;

    if (count != 2 || getrlimit(RLIMIT_FSIZE, &limit) != 0)
        return 2;
    for (int number = 1; number < SIGSYS; number++)
        sigaction(number, NULL, &before[number]);
    if (strcmp(arguments[1], "preload") == 0 && dlopen("libucs.so.0", RTLD_NOW) == NULL)
        return 1;
    if (strcmp(arguments[1], "no-files") == 0)
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, limit.rlim_max});
    pending_change = arguments[1];
    if (smd_ucx_load(&table) != SHMDS_OK) {
        fprintf(stderr, "%s\n", shmds_last_error());
        return 1;
    }
    setrlimit(RLIMIT_FSIZE, &limit);
    bool was_interrupted = pending_change == NULL;
    pending_change = NULL;
    json_t *outcome = json_pack("{sb so so so}", "was_interrupted", was_interrupted, "environment",
                                list_environment(), "handlers", list_changed_handlers(before),
                                "settings", describe_settings());
    json_dumpf(outcome, stdout, 0);
    json_decref(outcome);
    return 0;
}
