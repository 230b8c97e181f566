/* What a row's values mean as a flag, a label, a weight or a time. */
#include "base/error.h"
#include "base/half.h"
#include "rows/numbers.h"
#include "select/values.h"

#include <inttypes.h>
#include <math.h>

#define NOT_A_TIME     (UINT64_C(1) << 63)
#define STEP_TOLERANCE 0.01

static bool is_complex(shmds_type_t type)
{
    return type == SHMDS_COMPLEX64 || type == SHMDS_COMPLEX128;
}

static bool is_time(shmds_type_t type)
{
    return type == SHMDS_DATETIME64 || type == SHMDS_TIMEDELTA64;
}

static bool is_bool_or_integer(shmds_type_t type)
{
    return type >= SHMDS_BOOL && type <= SHMDS_UINT64;
}

static bool can_be_time(shmds_type_t type)
{
    return is_time(type) || (smd_type_is_number(type) && type != SHMDS_BOOL);
}

bool smd_type_can_be_missing(shmds_type_t type)
{
    return smd_type_is_float(type) || is_complex(type) || is_time(type);
}

/* The bits of a row's elements, for any type but strings; a complex element gives two. */
static smd_numbers_t parts_of(const smd_value_reader_t *values, const smd_row_value_t *value)
{
    unsigned halved = is_complex(values->dtype.type);

    return (smd_numbers_t){value->data, value->elements << halved, values->dtype.size >> halved};
}

static inline uint64_t sign_bit(size_t width)
{
    return UINT64_C(1) << (8 * width - 1);
}

static inline bool any_above(smd_numbers_t parts, size_t width, uint64_t infinity)
{
    bool found = false;

    parts.width = width; /* a constant, so that each caller gets a loop of its own */
    for (uint64_t i = 0; i < parts.count; i++)
        found |= (smd_numbers_get(&parts, i) & ~sign_bit(width)) > infinity;
    return found;
}

static bool any_not_a_time(smd_numbers_t parts)
{
    for (uint64_t i = 0; i < parts.count; i++)
        if (smd_numbers_get(&parts, i) == NOT_A_TIME)
            return true;
    return false;
}

static bool any_masked(const smd_row_value_t *value)
{
    return value->mask != NULL && value->mask_size > 0 &&
           (value->mask[0] != 0 || memcmp(value->mask, value->mask + 1, value->mask_size - 1) != 0);
}

static bool is_missing(const smd_value_reader_t *values, const smd_row_value_t *value)
{
    if (any_masked(value))
        return true;
    switch (values->dtype.type) {
    case SHMDS_FLOAT16:
        return any_above(parts_of(values, value), 2, 0x7c00);
    case SHMDS_BFLOAT16:
        return any_above(parts_of(values, value), 2, 0x7f80);
    case SHMDS_FLOAT32:
    case SHMDS_COMPLEX64:
        return any_above(parts_of(values, value), 4, 0x7f800000);
    case SHMDS_FLOAT64:
    case SHMDS_COMPLEX128:
        return any_above(parts_of(values, value), 8, UINT64_C(0x7ff0000000000000));
    case SHMDS_DATETIME64:
    case SHMDS_TIMEDELTA64:
        return any_not_a_time(parts_of(values, value));
    default:
        return false;
    }
}

static shmds_status_t require_present(const smd_value_reader_t *values,
                                      const smd_row_value_t *value)
{
    if (is_missing(values, value))
        return smd_fail(SHMDS_E_INVALID,
                        "`%s` is masked, NaN or NaT at row %" PRIu64
                        "; select the complete rows first, or fill in a value",
                        values->argument, value->row);
    return SHMDS_OK;
}

static uint64_t bits_of(const smd_value_reader_t *values, const smd_row_value_t *value)
{
    smd_numbers_t parts = parts_of(values, value);

    return smd_numbers_get(&parts, 0);
}

static __int128_t whole_value(const smd_value_reader_t *values, const smd_row_value_t *value)
{
    shmds_type_t type = values->dtype.type;
    uint64_t bits = bits_of(values, value), sign = sign_bit(values->dtype.size);

    if (type == SHMDS_BOOL)
        return bits != 0;
    if (type >= SHMDS_UINT8 && type <= SHMDS_UINT64)
        return bits;
    return (__int128_t)(bits ^ sign) - sign;
}

/* The value must not be missing. */
static double real_value(const smd_value_reader_t *values, const smd_row_value_t *value)
{
    uint64_t bits = bits_of(values, value);
    double wide;

    switch (values->dtype.type) {
    case SHMDS_FLOAT16:
        return smd_from_float16((uint16_t)bits);
    case SHMDS_BFLOAT16:
        return smd_from_bfloat16((uint16_t)bits);
    case SHMDS_FLOAT32:
        return smd_bits_float((uint32_t)bits);
    case SHMDS_FLOAT64:
        memcpy(&wide, value->data, sizeof wide);
        return wide;
    default:
        return (double)whole_value(values, value);
    }
}

static shmds_status_t interpret_flag(smd_value_reader_t *values, const smd_row_value_t *value,
                                     uint64_t *out)
{
    *out = !any_masked(value) && bits_of(values, value) != 0;
    return SHMDS_OK;
}

static shmds_status_t interpret_completeness(smd_value_reader_t *values,
                                             const smd_row_value_t *value, uint64_t *out)
{
    *out = !is_missing(values, value);
    return SHMDS_OK;
}

/* Equal values must have equal bytes, which -0.0 and a bool other than 0 or 1 do not. */
static void make_canonical(const smd_value_reader_t *values, const smd_row_value_t *value)
{
    shmds_type_t type = values->dtype.type;
    smd_numbers_t parts = parts_of(values, value);

    if (type == SHMDS_BOOL)
        for (size_t i = 0; i < value->elements; i++)
            value->data[i] = value->data[i] != 0;
    if (smd_type_is_float(type) || is_complex(type))
        for (uint64_t i = 0; i < parts.count; i++)
            if (smd_numbers_get(&parts, i) == sign_bit(parts.width))
                smd_numbers_set(&parts, i, 0);
}

static shmds_status_t interpret_label(smd_value_reader_t *values, const smd_row_value_t *value,
                                      uint64_t *out)
{
    SMD_TRY(require_present(values, value));
    make_canonical(values, value);
    return smd_dictionary_number(&values->labels, value->data, value->elements * values->dtype.size,
                                 out);
}

static shmds_status_t interpret_weight(smd_value_reader_t *values, const smd_row_value_t *value,
                                       uint64_t *out)
{
    SMD_TRY(require_present(values, value));
    double weight = real_value(values, value);
    if (weight < 0 || isinf(weight))
        return smd_fail(SHMDS_E_INVALID,
                        "the weight of row %" PRIu64
                        " is %g; weights must be finite and not negative",
                        value->row, weight);
    memcpy(out, &(double){fabs(weight)}, sizeof *out);
    return SHMDS_OK;
}

static shmds_status_t interpret_time(smd_value_reader_t *values, const smd_row_value_t *value,
                                     uint64_t *out)
{
    double step = values->time.step;
    bool follows;

    if (is_missing(values, value)) {
        *out = SMD_TIME_MISSING;
        return SHMDS_OK;
    }
    if (smd_type_is_float(values->dtype.type)) {
        double time = real_value(values, value);

        follows = fabs(time - values->time.real - step) <= STEP_TOLERANCE * step;
        values->time.real = time;
    } else {
        __int128_t time = whole_value(values, value);

        follows = time - values->time.whole == (uint64_t)step;
        values->time.whole = time;
    }
    *out = follows ? SMD_TIME_FOLLOWS : SMD_TIME_JUMPS;
    return SHMDS_OK;
}

const smd_use_t smd_as_flags = {is_bool_or_integer, "bool or an integer", interpret_flag};
const smd_use_t smd_as_completeness = {.interpret = interpret_completeness};
const smd_use_t smd_as_labels = {.interpret = interpret_label};
const smd_use_t smd_as_weights = {smd_type_is_number, "a real number", interpret_weight};
const smd_use_t smd_as_times = {can_be_time, "a real number, a datetime64 or a timedelta64",
                                interpret_time};
