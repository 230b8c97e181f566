/* Exports as a C consumer sees them. tests/python compares every type with pyarrow. */
#include "support/datasets.h"
#include "support/support.h"

#include <errno.h>
#include <pthread.h>
#include <shmds_arrow.h>

#define EXPORT(...) (&(shmds_export_options_t){sizeof(shmds_export_options_t), __VA_ARGS__})
#define SPEC(...)                                                                                  \
    {                                                                                              \
        sizeof(shmds_column_spec_t), __VA_ARGS__                                                   \
    }

SHMDS_SUITE(export);

/* Three rows, of which the second has no text. */
static shmds_dataset_t *make_table(void)
{
    shmds_categories_t labels = {sizeof labels, true, "utf8", 2, "lowhigh", (uint64_t[]){0, 3, 7}};
    shmds_column_spec_t columns[] = {
        SPEC("text", "utf8", .data = "catdog", .mask = (uint8_t[]){0, 1, 0},
             .offsets = (uint64_t[]){0, 3, 3, 6}),
        SPEC("kind", "int8", .data = (int8_t[]){1, 0, 1}, .categories = &labels),
        SPEC("pairs", "int16", 1, (uint64_t[]){2}, .data = (int16_t[]){1, 2, 3, 4, 5, 6},
             .offsets = (uint64_t[]){0, 1, 1, 3})};
    shmds_create_options_t options = {sizeof options, .attrs = "{\"a\":1}"};
    shmds_dataset_t *dataset;

    assert_ok(shmds_create(NULL, 3, columns, 3, &options, &dataset));
    return dataset;
}

static struct ArrowArray next_of(struct ArrowArrayStream *stream)
{
    struct ArrowArray array;

    cr_assert_eq(stream->get_next(stream, &array), 0, "%s", stream->get_last_error(stream));
    return array;
}

static struct ArrowArray moved(struct ArrowArray *from)
{
    struct ArrowArray array = *from;

    from->release = NULL;
    return array;
}

static void *release_array(void *array)
{
    ((struct ArrowArray *)array)->release(array);
    return NULL;
}

Test(export, a_child_of_the_schema_outlives_its_parent_and_the_dataset)
{
    static const char metadata[] = "\1\0\0\0\13\0\0\0shmds.attrs\7\0\0\0{\"a\":1}";
    shmds_dataset_t *dataset = make_table();
    struct ArrowArrayStream stream;
    struct ArrowSchema schema;

    assert_ok(shmds_export_arrow(dataset, NULL, NULL, &stream));
    shmds_release(dataset);
    cr_assert_eq(stream.get_schema(&stream, &schema), 0);
    stream.release(&stream);
    cr_assert(stream.release == NULL && segment_file_count() == 0);
    cr_assert_str_eq(schema.format, "+s");
    cr_assert_arr_eq(schema.metadata, metadata, sizeof metadata - 1);
    cr_assert_str_eq(schema.children[0]->format, "U");
    cr_assert_str_eq(schema.children[1]->dictionary->format, "U");
    cr_assert_eq(schema.children[1]->flags, ARROW_FLAG_NULLABLE | ARROW_FLAG_DICTIONARY_ORDERED);

    struct ArrowSchema pairs = *schema.children[2];
    schema.children[2]->release = NULL;
    schema.release(&schema);
    cr_assert_str_eq(pairs.name, "pairs");
    cr_assert_str_eq(pairs.format, "+L");
    cr_assert_str_eq(pairs.children[0]->format, "+w:2");
    cr_assert_str_eq(pairs.children[0]->children[0]->format, "s");
    pairs.release(&pairs);
    cr_assert(schema.release == NULL && pairs.release == NULL);
}

Test(export, each_moved_child_holds_the_dataset_until_some_thread_releases_it)
{
    for (size_t last = 0; last < 3; last++) {
        shmds_dataset_t *dataset = make_table();
        struct ArrowArrayStream stream;
        pthread_t thread;

        assert_ok(shmds_export_arrow(dataset, NULL, NULL, &stream));
        shmds_release(dataset);
        struct ArrowArray array = next_of(&stream);
        cr_assert(next_of(&stream).release == NULL && next_of(&stream).release == NULL);
        stream.release(&stream);
        struct ArrowArray parts[] = {moved(array.children[0]), moved(array.children[1]->dictionary),
                                     moved(array.children[2]->children[0]->children[0])};
        array.release(&array);
        cr_assert(parts[0].null_count == 1 && *(const uint8_t *)parts[0].buffers[0] == 5);
        cr_assert_arr_eq(parts[0].buffers[2], "catdog", 6);
        cr_assert_arr_eq(parts[1].buffers[2], "lowhigh", 7);
        cr_assert(parts[2].length == 6 && ((const int16_t *)parts[2].buffers[1])[5] == 6);
        release_array(&parts[(last + 1) % 3]);
        release_array(&parts[(last + 2) % 3]);
        cr_assert_eq(segment_file_count(), 1);
        cr_assert_eq(pthread_create(&thread, NULL, release_array, &parts[last]), 0);
        pthread_join(thread, NULL);
        cr_assert(parts[last].release == NULL && segment_file_count() == 0);
    }
}

Test(export, a_run_is_shared_and_any_other_order_is_gathered_in_bounded_batches)
{
    const uint64_t count = 3000000;
    shmds_dataset_t *dataset;
    shmds_rows_t *all, *rows;

    assert_ok(counting_create(NULL, count, 0, NULL, &dataset));
    assert_ok(shmds_rows_all(dataset, &all));
    for (int64_t step = -1; step <= 1; step += 2) {
        uint64_t wanted = step > 0 ? 1 : count - 1, seen = 0;
        struct ArrowArrayStream stream;

        assert_ok(shmds_rows_slice(all, wanted, count - 1, step, &rows));
        assert_ok(shmds_export_arrow(dataset, rows, NULL, &stream));
        shmds_rows_release(rows);
        for (struct ArrowArray array; (array = next_of(&stream)).release != NULL;) {
            const uint64_t *values = array.children[0]->buffers[1];
            bool right = true;

            cr_assert_eq(shmds_is_shared(values, sizeof *values), step > 0);
            cr_assert(step > 0 ? (uint64_t)array.length == count - 1 : array.length <= 2 << 20);
            for (int64_t i = 0; i < array.length; i++, seen++, wanted += (uint64_t)step)
                right &= values[i] == wanted;
            cr_assert(right);
            array.release(&array);
        }
        cr_assert_eq(seen, count - 1);
        stream.release(&stream);
    }
    shmds_rows_release(all);
    shmds_release(dataset);
}

Test(export, a_lent_batch_is_not_reused_while_its_array_lives)
{
    struct ArrowArray arrays[40];
    const shmds_batch_t *batch;
    shmds_dataset_t *dataset;
    shmds_batches_t *batches;
    shmds_rows_t *all;

    assert_ok(counting_create(NULL, 40, 7, NULL, &dataset));
    assert_ok(shmds_rows_all(dataset, &all));
    assert_ok(shmds_batches(dataset, all, 1, NULL, 0, NULL, &batches));
    for (size_t i = 0; i < 40; i++) {
        assert_ok(shmds_batches_next(batches, &batch));
        assert_ok(shmds_export_arrow_batch(batch, NULL, &arrays[i]));
    }
    shmds_batches_release(batches);
    shmds_rows_release(all);
    shmds_release(dataset);
    cr_assert_eq(segment_file_count(), 0);
    for (size_t i = 0; i < 40; i++) {
        cr_assert_eq(*(const uint64_t *)arrays[i].children[0]->buffers[1], 7 + i);
        release_array(&arrays[i]);
    }
}

Test(export, a_row_that_the_dataset_lacks_fails_each_read_with_its_message)
{
    shmds_dataset_t *dataset = make_table();
    struct ArrowArrayStream stream;
    shmds_rows_t *rows;

    assert_ok(shmds_rows_sequence(4, &rows));
    assert_ok(shmds_export_arrow(dataset, rows, EXPORT(.batch_size = 3), &stream));
    struct ArrowArray array = next_of(&stream);
    cr_assert(array.length == 3 && stream.get_last_error(&stream) == NULL);
    array.release(&array);
    for (int attempt = 0; attempt < 2; attempt++) {
        cr_assert_eq(stream.get_next(&stream, &array), EINVAL);
        cr_assert(array.release == NULL && strstr(stream.get_last_error(&stream), "3") != NULL);
    }
    stream.release(&stream);
    shmds_rows_release(rows);
    shmds_release(dataset);
}

Test(export, wrong_arguments_are_errors_and_hold_nothing)
{
    shmds_dataset_t *dataset = make_table();
    struct ArrowArrayStream stream = {0};
    const char *names[] = {"kind", "nope", NULL};

    assert_fails(shmds_export_arrow(NULL, NULL, NULL, &stream), SHMDS_E_INVALID, "`dataset`");
    assert_fails(shmds_export_arrow(dataset, NULL, NULL, NULL), SHMDS_E_INVALID, "`out`");
    assert_fails(shmds_export_arrow(dataset, NULL, EXPORT(NULL, .column_count = 1), &stream),
                 SHMDS_E_INVALID, "`columns`");
    assert_fails(shmds_export_arrow(dataset, NULL, EXPORT(names, .column_count = 2), &stream),
                 SHMDS_E_NOT_FOUND, "nope");
    assert_fails(shmds_export_arrow(dataset, NULL, EXPORT(names + 2, .column_count = 1), &stream),
                 SHMDS_E_INVALID, "NULL");
    assert_fails(shmds_export_arrow_batch(NULL, NULL, NULL), SHMDS_E_INVALID, "`batch`");
    shmds_release(dataset);
    cr_assert(stream.release == NULL && segment_file_count() == 0);
}
