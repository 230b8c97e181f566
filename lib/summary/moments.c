#include "summary/moments.h"

#include <stdbool.h>

static smd_moments_t move_center(smd_moments_t moments, double center)
{
    double step = center - moments.center, sum = moments.sum - moments.count * step;

    moments.squares -= step * (moments.sum + sum);
    moments.sum = sum;
    moments.center = center;
    return moments;
}

smd_moments_t smd_moments_join(smd_moments_t a, smd_moments_t b)
{
    /* The larger part's center is the nearer to the common mean, so less cancels afterwards. */
    smd_moments_t joined = a.count >= b.count ? a : b, other = a.count >= b.count ? b : a;

    if (other.count == 0)
        return joined;
    other = move_center(other, joined.center);
    joined.count += other.count;
    joined.sum += other.sum;
    joined.squares += other.squares;
    joined.min = other.min < joined.min ? other.min : joined.min;
    joined.max = other.max > joined.max ? other.max : joined.max;
    return move_center(joined, joined.center + joined.sum / joined.count);
}

static bool has_infinity(smd_moments_t moments)
{
    return isinf(moments.min) || isinf(moments.max);
}

double smd_moments_mean(smd_moments_t moments)
{
    if (isinf(moments.min) && moments.max == -moments.min)
        return NAN;
    if (has_infinity(moments))
        return moments.min + moments.max;
    double mean = moments.center + moments.sum / moments.count;
    return isfinite(mean) ? mean : NAN; /* a distance overflowed */
}

double smd_moments_std(smd_moments_t moments)
{
    double squares = moments.squares - moments.sum * (moments.sum / moments.count);

    if (has_infinity(moments))
        return NAN;
    if (!isfinite(squares)) /* they overflowed */
        return INFINITY;
    return squares > 0 ? sqrt(squares / moments.count) : 0;
}
