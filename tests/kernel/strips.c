/* The strips of every kernel that this CPU can run. The Python tests compare reads with numpy. */
#include "kernels.h"

#include "base/dtype.h"
#include "base/integer.h"

#include <string.h>

enum {
    LONGEST = 80,
    ROOM = LONGEST * 8 + 64
};

static _Alignas(64) uint8_t wanted[ROOM], got[ROOM];

/* Finite, but some are 0, which makes NaN of infinity. */
static smd_strip_values_t random_values(uint8_t *table, size_t size, uint64_t *seed)
{
    size_t step = next_random(seed) % 2 * size;
    double value = 0;

    for (size_t i = 0; i < LONGEST; i++) {
        if (i == 0 || step > 0)
            value = ((double)(next_random(seed) % 41) - 20) / 7;
        float narrow = (float)value;
        memcpy(table + i * size, size == sizeof value ? (void *)&value : &narrow, size);
    }
    return (smd_strip_values_t){table, step};
}

static void check_floats(shmds_type_t from, shmds_type_t to, size_t count, uint64_t *seed)
{
    uint8_t in[ROOM], mask[LONGEST], tables[4][ROOM];
    size_t size = to == SHMDS_FLOAT64 ? 8 : 4, shift = (size_t[]){0, 16, 3}[next_random(seed) % 3];
    smd_strip_t strip = {from, to, wanted + shift, in + 1, count, .stream = next_random(seed) % 2};

    randomize(in, sizeof in, seed);
    memset(in + 1 + next_random(seed) % count * smd_type_size(from), 0xff, 8); /* NaN */
    for (size_t i = 0; i < LONGEST; i++)
        mask[i] = next_random(seed) % 4 == 0 ? (uint8_t)(1 << i % 8) : 0;
    strip.scale = random_values(tables[0], size, seed);
    strip.offset = random_values(tables[1], size, seed);
    if (next_random(seed) % 2)
        strip.nan = random_values(tables[2], size, seed);
    if (next_random(seed) % 2) {
        strip.mask = mask;
        strip.fill = random_values(tables[3], size, seed);
    }
    memset(wanted, '.', ROOM);
    smd_kernel_portable.compute(&strip);
    strip.out = got + shift;
    for (size_t rank = 0; kernel_at(rank) != NULL; rank++) {
        memset(got, '.', ROOM);
        kernel_at(rank)->compute(&strip);
        cr_assert(memcmp(got, wanted, ROOM) == 0, "%s: %zu of %s to %s", kernel_at(rank)->name,
                  count, smd_type_name(from), smd_type_name(to));
    }
}

Test(strips, every_kernel_computes_the_same_bits)
{
    uint64_t seed = 1;

    for (shmds_type_t from = SHMDS_BOOL; from <= SHMDS_FLOAT64; from++)
        for (shmds_type_t to = SHMDS_FLOAT16; to <= SHMDS_FLOAT64; to++)
            for (size_t count = SMD_STRIP_LANES; count <= LONGEST; count += count % 3 + 1)
                check_floats(from, to, count, &seed);
}

static bool is_negative(shmds_type_t type, uint64_t value)
{
    return type != SHMDS_UINT64 && value > INT64_MAX;
}

/* A value fits if it comes back the same from the other type. */
static void check_cast(shmds_type_t from, shmds_type_t to, uint64_t bits, size_t at)
{
    enum {
        COUNT = SMD_STRIP_LANES + 5
    };
    uint8_t in[ROOM] = {0};
    size_t to_size = smd_type_size(to);

    memcpy(in + 1 + at * smd_type_size(from), &bits, smd_type_size(from));
    uint64_t value = from == SHMDS_BOOL ? in[1 + at] != 0 : smd_integer_at(in + 1, from, at);
    memset(wanted, '.', ROOM);
    memset(wanted + 1, 0, COUNT * to_size);
    memcpy(wanted + 1 + at * to_size, &value, to_size);
    uint64_t back = smd_integer_at(wanted + 1, to, at);
    bool fits = back == value && is_negative(to, back) == is_negative(from, value);

    for (size_t rank = 0; kernel_at(rank) != NULL; rank++) {
        memset(got, '.', ROOM);
        bool said =
            kernel_at(rank)->cast(&(smd_strip_t){from, to, got + 1, in + 1, .count = COUNT});
        if (said != fits || (fits && memcmp(got, wanted, ROOM) != 0))
            cr_assert_fail("%s: %llx from %s to %s", kernel_at(rank)->name,
                           (unsigned long long)value, smd_type_name(from), smd_type_name(to));
    }
}

Test(strips, an_integer_is_cast_exactly_if_it_fits_and_refused_if_not)
{
    size_t turn = 0;

    for (shmds_type_t from = SHMDS_BOOL; from <= SHMDS_UINT64; from++) {
        for (shmds_type_t to = SHMDS_INT8; to <= SHMDS_UINT64; to++) {
            for (unsigned bit = 0; bit < 64; bit++) {
                uint64_t power = (uint64_t)1 << bit, edges[] = {power - 1, power, -power, ~power};

                for (size_t i = 0; i < 4; i++)
                    check_cast(from, to, edges[i], turn++ % (SMD_STRIP_LANES + 5));
            }
        }
    }
}
