/* Reporting a failure, once, where it is first seen. */
#ifndef SMD_BASE_ERROR_H
#define SMD_BASE_ERROR_H

#include <shmds.h>

#define SMD_PRINTF(string, first) __attribute__((format(printf, string, first)))
#define SMD_MESSAGE_SIZE          1024

/* Sets this thread's message, escaping whatever is not printable text. The arguments may include
 * shmds_last_error(), to add context. Keeps errno. */
void smd_set_error(const char *format, ...) SMD_PRINTF(1, 2);
/* The same, followed by the text of errno. */
void smd_set_system_error(const char *format, ...) SMD_PRINTF(1, 2);
/* NO_MEMORY, NO_SPACE or SYSTEM, by errno. */
shmds_status_t smd_errno_status(void);

/* These are macros so that compilers and analysers see that the result is never SHMDS_OK. */
#define smd_fail(status, ...) (smd_set_error(__VA_ARGS__), (shmds_status_t)(status))
#define smd_fail_errno(...)   (smd_set_system_error(__VA_ARGS__), smd_failure(smd_errno_status()))
#define smd_fail_memory(what)                                                                      \
    smd_fail(SHMDS_E_NO_MEMORY, "out of memory for %s; free some, or raise ulimit -v", what)

static inline shmds_status_t smd_failure(shmds_status_t status)
{
    return status == SHMDS_OK ? SHMDS_E_SYSTEM : status;
}

/* Passes a failure up. Only for places with nothing to unwind. */
#define SMD_TRY(call)                                                                              \
    do {                                                                                           \
        shmds_status_t tried_ = (call);                                                            \
        if (tried_ != SHMDS_OK)                                                                    \
            return tried_;                                                                         \
    } while (0)

/* Refuses a NULL argument of a public call. */
#define SMD_REQUIRE(argument)                                                                      \
    do {                                                                                           \
        if ((argument) == NULL)                                                                    \
            return smd_fail(SHMDS_E_INVALID, "%s: `%s` must not be NULL", __func__, #argument);    \
    } while (0)

/* Sends a warning to the log callback, if there is one. Call it with no lock held. */
void smd_warn(const char *format, ...) SMD_PRINTF(1, 2);

#endif
