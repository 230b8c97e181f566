/* Every step, stopped at each point where it can be. LeakSanitizer checks what is left. */
#include "rows/shorthand.h"

ROWS_SUITE(failures);

enum {
    ROWS = 600,
    LONG_STEPS = 11,
    STEPS = 14
};

/* The allocations to allow before one fails; negative for none to fail. */
static _Thread_local int allowance = -1;

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__wrap_malloc(size_t size);
void *__wrap_calloc(size_t count, size_t size);

void *__wrap_malloc(size_t size)
{
    return allowance >= 0 && allowance-- == 0 ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    return allowance >= 0 && allowance-- == 0 ? NULL : __real_calloc(count, size);
}

typedef struct {
    shmds_dataset_t *dataset;
    shmds_rows_t *some, *bag, *plain_bag;
    void *recipe;
    size_t recipe_size;
} scene_t;

static scene_t make_scene(void)
{
    uint16_t numbers[ROWS];
    shmds_column_spec_t spec = {.struct_size = sizeof spec,
                                .name = "v",
                                .dtype = "uint16",
                                .data = numbers,
                                .masked = true};
    scene_t scene;

    for (size_t row = 0; row < ROWS; row++)
        numbers[row] = (uint16_t)(1 + row % 400);
    assert_ok(shmds_create(NULL, ROWS, &spec, 1, NULL, &scene.dataset));
    shmds_values_t *v = COLUMN(scene.dataset, "v");
    scene.some = fold_of(sequence(ROWS), 0, 9, FOLD(.seed = 1)).train;
    scene.bag = MAKE(shmds_rows_bootstrap, scene.some, 1, 1, BAG(.stratify = v, .weights = v));
    scene.plain_bag = MAKE(shmds_rows_bootstrap, sequence(ROWS), 1, 1, NULL);
    scene.recipe_size = shmds_rows_recipe_size(scene.bag);
    scene.recipe = zeroed(scene.recipe_size, 1);
    assert_ok(shmds_rows_save(scene.bag, scene.recipe, scene.recipe_size));
    return scene;
}

static shmds_status_t take_step(int step, const scene_t *scene, shmds_progress_t progress,
                                shmds_rows_t **out)
{
    shmds_rows_options_t *options = SIZED(shmds_rows_options_t, .progress = progress);
    shmds_values_t *v = COLUMN(scene->dataset, "v");
    shmds_rows_t *bag = scene->bag;
    uint8_t counts[ROWS];

    switch (step) {
    case 0:
        return shmds_rows_counts(scene->plain_bag, NULL, SHMDS_UINT8, counts, ROWS, options);
    case 1:
        return shmds_rows_where(bag, v, options, out);
    case 2:
        return shmds_rows_complete(bag, scene->dataset, NULL, 0, options, out);
    case 3:
        return shmds_rows_within(bag, (shmds_range_t){9, 99}, options, out);
    case 4:
        return shmds_rows_among(bag, LIST(1), options, out);
    case 5:
        return shmds_rows_window_starts(bag, v, 2, 1, options, out);
    case 6:
        return shmds_rows_out_of_bag(bag, options, out);
    case 7:
        return shmds_rows_bootstrap(bag, 0, 0,
                                    BAG(.stratify = v, .weights = v, .progress = progress), out);
    case 8:
        return shmds_rows_fold(bag, 0, 2, FOLD(.seed = 1, .progress = progress), out, NULL);
    case 9:
        return shmds_rows_fold(bag, 0, 2, FOLD(.stratify = v, .progress = progress), out, NULL);
    case 10:
        return shmds_rows_fold(bag, 0, 2, FOLD(.stratify = v, .groups = v, .progress = progress),
                               out, NULL);
    case 11:
        return shmds_rows_fold(scene->some, 0, 2, NULL, out, NULL);
    case 12:
        return shmds_rows_take(bag, LIST(1), out);
    default:
        return shmds_rows_restore(scene->recipe, scene->recipe_size, out);
    }
}

static bool count_down(void *remaining, const char *stage, uint64_t done, uint64_t total)
{
    cr_assert(stage[0] != '\0' && done <= total);
    return (*(int *)remaining)-- > 0;
}

Test(failures, every_pass_of_every_long_step_can_be_cancelled)
{
    scene_t scene = make_scene();

    for (int step = 0; step < LONG_STEPS; step++) {
        shmds_status_t status = SHMDS_E_CANCELLED;
        shmds_rows_t *out = NULL;
        int allowed = 0;

        for (; status == SHMDS_E_CANCELLED; allowed++) {
            int remaining = allowed;

            cr_assert_null(out);
            status = take_step(step, &scene, (shmds_progress_t){count_down, &remaining}, &out);
            cr_assert_eq(status, remaining < 0 ? SHMDS_E_CANCELLED : SHMDS_OK, "step %d", step);
        }
        cr_assert_gt(allowed, 1, "step %d", step);
        shmds_rows_release(out);
    }
    shmds_release(scene.dataset);
}

Test(failures, any_allocation_of_any_step_may_fail)
{
    scene_t scene = make_scene();

    for (int step = 1; step < STEPS; step++) {
        shmds_status_t status = SHMDS_E_NO_MEMORY;
        shmds_rows_t *out = NULL;
        int allowed = 0;

        for (; status == SHMDS_E_NO_MEMORY; allowed++) {
            cr_assert_null(out);
            allowance = allowed;
            status = take_step(step, &scene, (shmds_progress_t){0}, &out);
            shmds_status_t wanted = allowance < 0 ? SHMDS_E_NO_MEMORY : SHMDS_OK;
            allowance = -1;
            cr_assert_eq(status, wanted, "step %d: %s", step, shmds_last_error());
        }
        cr_assert_gt(allowed, 1, "step %d", step);
        shmds_rows_release(out);
    }
    shmds_release(scene.dataset);
}
