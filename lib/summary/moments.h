/* What is known of some numbers, in a form that can be joined without losing digits. */
#ifndef SMD_SUMMARY_MOMENTS_H
#define SMD_SUMMARY_MOMENTS_H

#include <math.h>

/* The sums are of the numbers' distances from `center`, which is kept at their rounded mean. So a
 * large common part cancels before anything is squared, and equal numbers give sums of exactly 0.
 * An infinity spoils the center and the sums, but shows in `min` or `max`. */
typedef struct {
    double count; /* exact up to 2^53 */
    double center, sum, squares;
    double min, max;
} smd_moments_t;

#define SMD_NO_MOMENTS ((smd_moments_t){.min = INFINITY, .max = -INFINITY})

smd_moments_t smd_moments_join(smd_moments_t a, smd_moments_t b);

/* The count must not be 0. */
double smd_moments_mean(smd_moments_t moments);
double smd_moments_std(smd_moments_t moments);

#endif
