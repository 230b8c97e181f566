/* The loops for any CPU: two numbers at a time. */
#include "summary/tile.h"

#define TARGET
#define WIDTH 2
typedef double doubles_t __attribute__((vector_size(8 * WIDTH)));
typedef int64_t flags_t __attribute__((vector_size(8 * WIDTH)));

static inline doubles_t choose(flags_t flags, doubles_t set, doubles_t clear)
{
    return (doubles_t)((flags & (flags_t)set) | (~flags & (flags_t)clear));
}

/* Both give `b` if `a` is NaN or equals it, as x86 does. */
static inline doubles_t lower(doubles_t a, doubles_t b)
{
    return choose(a < b, a, b);
}

static inline doubles_t higher(doubles_t a, doubles_t b)
{
    return choose(a > b, a, b);
}

static inline flags_t load_flags(const uint8_t *mask)
{
    return -(flags_t){mask[0] != 0, mask[1] != 0};
}

#include "summary/tile_loop.h"

const smd_tile_loops_t smd_tile_portable = {add, widen, hide};
