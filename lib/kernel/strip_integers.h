/* Strips of integers, as loops of a fixed length that compilers turn into vector instructions.
 * The includer defines TARGET, as for walk.h. */
#ifndef SMD_KERNEL_STRIP_INTEGERS_H
#define SMD_KERNEL_STRIP_INTEGERS_H

#include "base/dtype.h"
#include "kernel/walk.h"

/* NOLINTBEGIN(bugprone-macro-parentheses,bugprone-signed-char-misuse): the arguments are types */

/* Gives all bits that are set in any value minus `least`. */
#define DEFINE_CAST(name, from_t, to_t, is_bool)                                                   \
    __attribute__((noinline)) static TARGET uint64_t name(                                         \
        uint8_t *restrict out, const uint8_t *restrict in, size_t count, uintptr_t later,          \
        uint64_t least)                                                                            \
    {                                                                                              \
        typedef from_t source_t __attribute__((aligned(1), may_alias));                            \
        typedef to_t target_t __attribute__((aligned(1), may_alias));                              \
        from_t seen[SMD_STRIP_LANES] = {0};                                                        \
        uint64_t all = 0;                                                                          \
                                                                                                   \
        for (size_t next = 0; next < count; next += SMD_STRIP_LANES) {                             \
            size_t at = smd_min(next, count - SMD_STRIP_LANES);                                    \
            const source_t *from = (const source_t *)in + at;                                      \
            target_t *to = (target_t *)out + at;                                                   \
                                                                                                   \
            __builtin_prefetch((const void *)(later + next * sizeof(from_t)));                     \
            for (size_t lane = 0; lane < SMD_STRIP_LANES; lane++) {                                \
                from_t value = (is_bool) ? from[lane] != 0 : from[lane];                           \
                                                                                                   \
                seen[lane] |= (from_t)((uint64_t)value - least);                                   \
                to[lane] = (to_t)value;                                                            \
            }                                                                                      \
        }                                                                                          \
        for (size_t lane = 0; lane < SMD_STRIP_LANES; lane++)                                      \
            all |= (uint64_t)seen[lane];                                                           \
        return all;                                                                                \
    }

/* A value that fits has the same bits in a signed type and an unsigned one. */
#define DEFINE_CASTS(name, from_t, is_bool)                                                        \
    DEFINE_CAST(name##_to_8, from_t, uint8_t, is_bool)                                             \
    DEFINE_CAST(name##_to_16, from_t, uint16_t, is_bool)                                           \
    DEFINE_CAST(name##_to_32, from_t, uint32_t, is_bool)                                           \
    DEFINE_CAST(name##_to_64, from_t, uint64_t, is_bool)
#define CASTS(name)                                                                                \
    {                                                                                              \
        name##_to_8, name##_to_16, name##_to_32, name##_to_64                                      \
    }

DEFINE_CASTS(bool8, uint8_t, true)
DEFINE_CASTS(int8, int8_t, false)
DEFINE_CASTS(int16, int16_t, false)
DEFINE_CASTS(int32, int32_t, false)
DEFINE_CASTS(uint8, uint8_t, false)
DEFINE_CASTS(uint16, uint16_t, false)
DEFINE_CASTS(uint32, uint32_t, false)
DEFINE_CASTS(any64, uint64_t, false)

/* NOLINTEND(bugprone-macro-parentheses,bugprone-signed-char-misuse) */

static bool cast(const smd_strip_t *strip)
{
    static uint64_t (*const loops[][4])(uint8_t *, const uint8_t *, size_t, uintptr_t, uint64_t) = {
        [SHMDS_BOOL] = CASTS(bool8),    [SHMDS_INT8] = CASTS(int8),
        [SHMDS_INT16] = CASTS(int16),   [SHMDS_INT32] = CASTS(int32),
        [SHMDS_INT64] = CASTS(any64),   [SHMDS_UINT8] = CASTS(uint8),
        [SHMDS_UINT16] = CASTS(uint16), [SHMDS_UINT32] = CASTS(uint32),
        [SHMDS_UINT64] = CASTS(any64)};
    smd_common_range_t range = smd_common_range(strip->from, strip->to);
    uint64_t seen = loops[strip->from][__builtin_ctzl(smd_type_size(strip->to))](
        strip->out, strip->in, strip->count, strip->later, range.least);

    return (seen & range.excess) == 0;
}

#endif
