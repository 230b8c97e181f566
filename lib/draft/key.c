#include "draft/key.h"

#include "base/error.h"

#include <string.h>

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

shmds_status_t smd_key_check(const smd_segment_t *segment, const char *key,
                             shmds_lifetime_t lifetime)
{
    static const char fix[] = "use another name or namespace, or remove it";
    const char *name = segment->name.name, *stored = segment->directory->key;

    if (strcmp(stored, key) == 0) {
        if (lifetime == SHMDS_HELD || segment->header.lifetime == SHMDS_PERSISTENT)
            return SHMDS_OK;
        return smd_fail(SHMDS_E_CONFLICT, "\"%s\" exists, but is not persistent; %s", name, fix);
    }
    if (starts_with(stored, SMD_KEY_FROM_CALLER))
        return smd_fail(SHMDS_E_CONFLICT, "\"%s\" holds other data, made under key \"%.200s\"; %s",
                        name, stored + strlen(SMD_KEY_FROM_CALLER), fix);
    if (starts_with(stored, SMD_KEY_FROM_FILES))
        return smd_fail(SHMDS_E_CONFLICT,
                        "\"%s\" was loaded from other sources, or its files have changed since; %s",
                        name, fix);
    return smd_fail(SHMDS_E_CONFLICT, "\"%s\" holds other data, made from memory; %s", name, fix);
}
