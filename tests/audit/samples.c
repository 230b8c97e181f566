#include "audit/samples.h"

#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#define FASHION_FOLDER "/usr/share/datasets/fashion-mnist/"

static double uniform(uint64_t *state)
{
    return (double)(next_random(state) >> 11) * 0x1p-53;
}

static void fill_floats(void *values, size_t count, uint64_t *state)
{
    for (size_t i = 0; i < count; i++)
        ((float *)values)[i] = (float)uniform(state);
}

static void fill_doubles(void *values, size_t count, uint64_t *state)
{
    for (size_t i = 0; i < count; i++)
        ((double *)values)[i] = uniform(state);
}

static void fill_prices(void *values, size_t count, uint64_t *state)
{
    for (size_t i = 0; i < count; i++)
        ((float *)values)[i] = (float)(next_random(state) % 1000) / 100;
}

/* Seed 1 gives the test images, and any other the first of the training images. */
static void fill_fashion(void *values, size_t count, uint64_t *state)
{
    gzFile file = gzopen(*state == 1 ? FASHION_FOLDER "t10k-images-idx3-ubyte.gz"
                                     : FASHION_FOLDER "train-images-idx3-ubyte.gz",
                         "rb");

    cr_assert_eq(gzread(file, values, 16), 16); /* the header */
    cr_assert_eq(gzread(file, values, (unsigned)count), (int)count);
    gzclose(file);
}

sample_t sample_build(const char *dtype, size_t rows, uint64_t width,
                      void (*fill)(void *values, size_t count, uint64_t *state), uint64_t seed)
{
    shmds_column_spec_t spec = {sizeof spec, "X", dtype, .ndim = 1, .shape = &width};
    sample_t sample = {.label = dtype, .rows = rows};
    shmds_buffers_t buffers;
    shmds_draft_t *draft;
    shmds_view_t *view;

    assert_ok(shmds_build(NULL, rows, &spec, 1, NULL, &draft));
    assert_ok(shmds_draft_buffers(draft, "X", &buffers));
    fill(buffers.data, rows * width, &seed);
    assert_ok(shmds_draft_seal(draft, &sample.dataset));
    shmds_draft_release(draft);
    assert_ok(shmds_view(sample.dataset, "X", &view));
    sample.values = shmds_view_data(view);
    shmds_view_release(view);
    sample.column = shmds_column_at(sample.dataset, 0);
    sample.row_size = sample.column->row_size;
    sample.size = rows * sample.row_size;
    return sample;
}

sample_t sample_make(sample_kind_t kind, uint64_t seed)
{
    static const struct {
        const char *label, *dtype;
        size_t rows, width;
        void (*fill)(void *, size_t, uint64_t *);
    } kinds[] = {
        [NOISE] = {"noise", "float32", 32000, 64, fill_floats},
        [DOUBLES] = {"doubles", "float64", 100000, 10, fill_doubles},
        [NARROW] = {"narrow", "float32", 700001, 3, fill_floats},
        [PRICES] = {"prices", "float32", 500000, 4, fill_prices},
        [SERIES] = {"series", "float64", 1000000, 1, fill_doubles},
        [FASHION] = {"Fashion-MNIST", "uint8", 10000, 784, fill_fashion},
    };

    if (kind == FASHION && access(FASHION_FOLDER, R_OK) != 0)
        skip_test("needs Debian's dataset-fashion-mnist");
    sample_t sample = sample_build(kinds[kind].dtype, kinds[kind].rows, kinds[kind].width,
                                   kinds[kind].fill, seed);
    sample.label = kinds[kind].label;
    return sample;
}

void *block_new(size_t size)
{
    void *block = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    CHILD_CHECK(block != MAP_FAILED);
    return block;
}

void block_free(void *block, size_t size)
{
    munmap(block, size);
}

uint8_t *copy_whole(const sample_t *sample)
{
    return memcpy(block_new(sample->size), sample->values, sample->size);
}

uint8_t *copy_drawn(const sample_t *sample, size_t rows, uint64_t seed)
{
    size_t size = sample->row_size;
    uint8_t *block = block_new(rows * size);

    for (size_t i = 0; i < rows; i++)
        memcpy(block + i * size, sample->values + next_random(&seed) % sample->rows * size, size);
    return block;
}

uint8_t *unrelated_bytes(size_t size)
{
    uint8_t *block = block_new(size);
    uint64_t state = 987654321;

    fill_floats(block, size / sizeof(float), &state);
    return block;
}

void expect_only(shmds_copies_t *copies, const char *label, shmds_copy_kind_t kind,
                 const void *block, size_t size)
{
    const shmds_copy_t *copy = shmds_copies_at(copies, 0);

    cr_assert_eq(shmds_copies_count(copies), 1, "%s: %zu copies", label,
                 shmds_copies_count(copies));
    cr_expect_str_eq(copy->column, "X");
    cr_expect_eq(copy->kind, kind, "%s: %s", label, shmds_copy_kind_name(copy->kind));
    cr_expect(copy->bytes > size - size / 5 && copy->bytes < size + size / 5,
              "%s: %zu of %zu bytes", label, (size_t)copy->bytes, size);
    cr_expect_lt(copy->address - (uintptr_t)block, size, "%s: outside the block", label);
    shmds_copies_release(copies);
}

shmds_copies_t *search(const sample_t *sample)
{
    shmds_copies_t *copies;

    assert_ok(shmds_find_copies(sample->dataset, NULL, &copies));
    return copies;
}

void expect_none(const sample_t *sample)
{
    shmds_copies_t *copies = search(sample);
    const shmds_copy_t *copy = shmds_copies_at(copies, 0);

    if (copy != NULL)
        cr_expect_fail("%s: %zu bytes, %s", sample->label, (size_t)copy->bytes,
                       shmds_copy_kind_name(copy->kind));
    shmds_copies_release(copies);
}
