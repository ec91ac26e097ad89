/* What generated loops call. An export copies only the helpers that it uses. */


/* Unlike fmax, it lets NaN through. */
static inline double larger(double a, double b)
{
    return a > b || isnan(a) ? a : b;
}


/* Unlike fmaxf, it lets NaN through. */
static inline float largerf(float a, float b)
{
    return a > b || isnan(a) ? a : b;
}


/* Unlike fmin, it lets NaN through. */
static inline double smaller(double a, double b)
{
    return a < b || isnan(a) ? a : b;
}


/* Unlike fminf, it lets NaN through. */
static inline float smallerf(float a, float b)
{
    return a < b || isnan(a) ? a : b;
}


static inline int is_index(float value, int32_t count)
{
    return value >= 0 && value < count && value == (int32_t)value;
}


/* The height at x of a line through sorted knots. It is level beyond the ends. */
static float interpolatedf(float x, const float *knots, const float *heights, int32_t count)
{
    int32_t low = 0, high = count - 1;
    if (x >= knots[high])
        return heights[high];
    if (x < knots[0])
        return heights[0];
    while (high - low > 1) {
        int32_t middle = (low + high) / 2;
        if (x < knots[middle])
            high = middle;
        else
            low = middle;
    }
    return heights[low] + (heights[high] - heights[low]) * ((x - knots[low]) / (knots[high] - knots[low]));
}


/* Where a hash stands in a sorted table, or -1. */
static int32_t place_of_hash(uint32_t hash, const uint32_t *sorted, int32_t count)
{
    int32_t low = 0, high = count;
    while (low < high) {
        int32_t middle = low + (high - low) / 2;
        if (sorted[middle] < hash)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count && sorted[low] == hash ? low : -1;
}


/* Where a code stands in a sorted table. An unknown one gets the place after the last. */
static int32_t place_of_code(int64_t code, const int64_t *sorted, int32_t count)
{
    int32_t low = 0, high = count;
    while (low < high) {
        int32_t middle = low + (high - low) / 2;
        if (sorted[middle] < code)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count && sorted[low] == code ? low : count;
}
