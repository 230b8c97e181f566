/* Short ways to make and read selections. What they return lasts until the test ends. */
#ifndef TESTS_ROWS_SHORTHAND_H
#define TESTS_ROWS_SHORTHAND_H

#include "base/checked.h"
#include "support/support.h"

#define ROWS_SUITE(name) TestSuite(name, .init = sandbox_enter, .fini = rows_test_end)
void rows_test_end(void);

/* The selection that a call makes, given all arguments but the last. */
#define MAKE(call, ...) made(call(__VA_ARGS__, &making), #call, __FILE__, __LINE__)
extern shmds_rows_t *making;
shmds_rows_t *made(shmds_status_t status, const char *call, const char *file, int line);

/* Has a selection released when the test ends. */
shmds_rows_t *kept(shmds_rows_t *rows);
void *zeroed(size_t count, size_t size);

shmds_rows_t *sequence(uint64_t count);
const uint64_t *rows_of(const shmds_rows_t *rows);
const uint64_t *counts_of(const shmds_rows_t *rows);
bool names(const shmds_rows_t *rows, const uint64_t *wanted, size_t count);
bool same(const shmds_rows_t *a, const shmds_rows_t *b);

#define LIST(...)              (const uint64_t[]){__VA_ARGS__}, SMD_COUNT(((const uint64_t[]){__VA_ARGS__}))
#define assert_rows(rows, ...) cr_assert(names(rows, LIST(__VA_ARGS__)))

#define SIZED(type, ...) (&(type){.struct_size = sizeof(type), __VA_ARGS__})
#define BAG(...)         SIZED(shmds_bootstrap_options_t, __VA_ARGS__)
#define FOLD(...)        SIZED(shmds_fold_options_t, __VA_ARGS__)
#define ARRAY(type, n, values)                                                                     \
    SIZED(shmds_values_t, .dtype = (type), .count = (n), .data = (values))
#define COLUMN(from, name) SIZED(shmds_values_t, .dataset = (from), .column = (name))

typedef struct {
    shmds_rows_t *train, *test;
} sides_t;

sides_t fold_of(shmds_rows_t *from, uint64_t fold, uint64_t of,
                const shmds_fold_options_t *options);

#endif
