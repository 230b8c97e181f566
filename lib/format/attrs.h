/* A dataset's attrs: a JSON object. It is kept as the text that the caller gave, so that no number
 * is ever rounded or spelled differently. */
#ifndef SMD_FORMAT_ATTRS_H
#define SMD_FORMAT_ATTRS_H

#include <shmds.h>

/* Adds the keys of `json`, which may be NULL, to `*attrs`. That is NULL while there are no keys,
 * and otherwise for the caller to free(). It stays as it was after a failure. */
shmds_status_t smd_attrs_add(char **attrs, const char *json);

/* The functions below take only text that smd_attrs_add() has accepted, or a value inside it. */

/* Whether `whole` is `part`, or came from adding keys to it or adding it to other keys. */
bool smd_attrs_include(const char *whole, const char *part);

/* Where the value of `key` starts. NULL if `object` is NULL, is no object or lacks the key. */
const char *smd_attrs_find(const char *object, const char *key);

/* A string in UTF-8, to be freed. It is empty if `value` is NULL or no string. */
shmds_status_t smd_attrs_string(const char *value, char **out);

/* False unless `value` is a list of at most `most` whole numbers, none of them negative. */
bool smd_attrs_integers(const char *value, uint64_t *out, size_t most, size_t *count);

#endif
