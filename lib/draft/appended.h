/* The rows that were appended to a draft. They wait in private memory until the seal, when their
 * number is known. After a failure of any call, they can only be freed. */
#ifndef SMD_DRAFT_APPENDED_H
#define SMD_DRAFT_APPENDED_H

#include "backing/growable.h"
#include "format/directory.h"

typedef struct smd_appended smd_appended_t;

/* The budget's strings must outlive the result. */
shmds_status_t smd_appended_new(smd_budget_t budget, smd_appended_t **out);
void smd_appended_free(smd_appended_t *appended);

/* Copies a caller's block. `specs` are imported. */
shmds_status_t smd_appended_add(smd_appended_t *appended, uint64_t rows,
                                const shmds_column_spec_t *specs, size_t count,
                                const shmds_progress_t *progress);

bool smd_appended_has(const smd_appended_t *appended, const char *column);

/* Notes the time zone of a column that has been added; "" means none. Fails if it had another. */
shmds_status_t smd_appended_set_zone(smd_appended_t *appended, const char *column,
                                     const char *zone);

/* Empty for timestamps without a zone, and NULL if no zone has been set. */
const char *smd_appended_zone(const smd_appended_t *appended, size_t index);

/* Adds the zones to a draft's attrs as "time_zones", unless the caller has set that key. */
shmds_status_t smd_appended_add_zones(const smd_appended_t *appended, char **attrs);

/* Sets the plan's rows and columns, which bring their data and last until the next call. Fails
 * unless all columns are equally long. */
shmds_status_t smd_appended_describe(smd_appended_t *appended, smd_plan_t *plan);

/* Moves the rows of `from` to `to`, which has no rows but has been given a block with each of
 * their columns. So they take the widths and the codes of `to`. */
shmds_status_t smd_appended_take(smd_appended_t *to, smd_appended_t *from);

/* Of the memory that the described rows take, how much is sure to come back when they move. */
uint64_t smd_appended_held(const smd_appended_t *appended);

/* Moves out what belongs in the first `end` bytes of a mirror, and gives back its memory.
 * `directory` was planned from the description, and `end` rises from call to call. Returns what is
 * still held. */
uint64_t smd_appended_move(smd_appended_t *appended, const smd_directory_t *directory,
                           uint8_t *mirror, uint64_t end);

#endif
