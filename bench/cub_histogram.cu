// CUB's histogram of floats, for cub_peer.py. Without scratch memory, it only says how much it
// needs.
#include <cub/device/device_histogram.cuh>

extern "C" int histogram_even(void *scratch, size_t *scratch_bytes, const float *values, int count,
                              int *counts, int bins, float low, float high)
{
    return cub::DeviceHistogram::HistogramEven(scratch, *scratch_bytes, values, counts, bins + 1,
                                               low, high, count);
}
