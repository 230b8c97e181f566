#include "base/timeout.h"

#include "base/system.h"

#include <locale.h>
#include <stdlib.h>

#define DEFAULT_SECONDS 30
#define MOST_SECONDS    1e9

shmds_status_t smd_timeout(double *seconds)
{
    const char *text = smd_env("SHMDS_TIMEOUT");
    char *end;

    if (text == NULL) {
        *seconds = DEFAULT_SECONDS;
        return SHMDS_OK;
    }
    /* The program's locale may want a comma for the point. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (plain == (locale_t)0)
        return smd_fail_memory("reading SHMDS_TIMEOUT");
    double value = strtod_l(text, &end, plain);
    freelocale(plain);
    if (*end != '\0' || !(value > 0 && value <= MOST_SECONDS))
        return smd_fail(SHMDS_E_INVALID,
                        "SHMDS_TIMEOUT is \"%s\"; set it to a number of seconds above 0", text);
    *seconds = value;
    return SHMDS_OK;
}
