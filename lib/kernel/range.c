/* The values that two integer types have in common. */
#include "kernel/kernel.h"

#include "base/checked.h"
#include "base/dtype.h"

static bool is_signed(shmds_type_t type)
{
    return type >= SHMDS_INT8 && type <= SHMDS_INT64;
}

static uint64_t all_bits(shmds_type_t type)
{
    return UINT64_MAX >> (64 - 8 * smd_type_size(type));
}

smd_common_range_t smd_common_range(shmds_type_t from, shmds_type_t to)
{
    uint64_t most = smd_min(all_bits(from) >> is_signed(from), all_bits(to) >> is_signed(to));
    uint64_t least = is_signed(from) && is_signed(to) ? ~most : 0;

    return (smd_common_range_t){least, ~(most - least) & all_bits(from)};
}
