#include "format/attrs.h"

#include "base/error.h"

#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

static shmds_status_t count_keys(const char *json, size_t *keys)
{
    json_error_t error;

    if (strnlen(json, SHMDS_MAX_ATTRS + 1) > SHMDS_MAX_ATTRS)
        return smd_fail(SHMDS_E_INVALID,
                        "attrs may have at most %d bytes of JSON; store larger things as columns",
                        SHMDS_MAX_ATTRS);
    /* The values are thrown away, so integers are read as reals, which have the wider range. */
    errno = 0;
    json_t *parsed = json_loads(
        json, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL | JSON_DECODE_ANY,
        &error);
    /* Jansson reports some failed allocations as faults of syntax. */
    if (parsed == NULL && errno == ENOMEM)
        return smd_fail_memory("attrs");
    if (parsed == NULL)
        return smd_fail(SHMDS_E_INVALID,
                        "attrs must be a JSON object with each key once and no NaN or infinity: %s",
                        error.text);
    bool is_object = json_is_object(parsed);
    *keys = json_object_size(parsed);
    json_decref(parsed);
    return is_object
               ? SHMDS_OK
               : smd_fail(SHMDS_E_INVALID,
                          "attrs must be a JSON object, such as {\"units\": \"K\"}, not %.40s",
                          json);
}

/* Both are objects with keys. A comma takes the place of the braces between them. */
static char *join(const char *first, const char *second)
{
    size_t kept = (size_t)(strrchr(first, '}') - first);
    const char *rest = strchr(second, '{');
    char *joined = malloc(kept + strlen(rest) + 1);

    if (joined != NULL) {
        memcpy(joined, first, kept);
        memcpy(joined + kept, rest, strlen(rest) + 1);
        joined[kept] = ',';
    }
    return joined;
}

shmds_status_t smd_attrs_add(char **attrs, const char *json)
{
    size_t keys = 0;

    if (json != NULL)
        SMD_TRY(count_keys(json, &keys));
    if (keys == 0)
        return SHMDS_OK;
    char *all = *attrs != NULL ? join(*attrs, json) : strdup(json);
    if (all == NULL)
        return smd_fail_memory("attrs");
    shmds_status_t status = *attrs != NULL ? count_keys(all, &keys) : SHMDS_OK;
    if (status != SHMDS_OK) {
        free(all);
        return status;
    }
    free(*attrs);
    *attrs = all;
    return SHMDS_OK;
}
