// Transposes a padded tensor and convolves it, then pools the same items in three layouts.
#include <cstdio>
#include <numeric>

#include "runtime.hpp"

const Sizes SHAPE = {1, 11, 4, 20}, POOLED = {1, 11, 2, 10}, FILTERS = {2, 11, 3, 3};

template <class View> void fill(View view)
{
    for (int64_t c = 0; c < SHAPE[1]; c++)
        for (int64_t h = 0; h < SHAPE[2]; h++)
            for (int64_t w = 0; w < SHAPE[3]; w++)
                set(view, 0, c, h, w, float((80 * c + 20 * h + w) * 37 % 101));
}

template <class View> void print_pooled(View input)
{
    fill(input);
    std::vector<float> pooled(11 * 2 * 10);
    pooling_layer(input, plain_view_of(pooled.data(), POOLED.data()), POOLED);
    for (float item : pooled)
        std::printf("%.0f ", item);
    std::printf("\n");
}

int main()
{
    Tensor input(SHAPE, 2);
    fill(nchw_view(input));

    std::vector<float> weights(2 * 11 * 3 * 3);
    std::iota(weights.begin(), weights.end(), 0.0f);
    const filter_view filters = filter_view_of(weights.data(), FILTERS.data());

    for (int64_t border : {0, 1}) {
        Tensor pixels = transpose_layer(input, border);
        for (int64_t filter = 0; filter < 2; filter++)
            std::printf("%.0f\n", convolve(nhwc_view(pixels), filters, FILTERS, filter, 1, 17));
    }

    std::vector<float> planes(11 * 4 * 20), blocks(16 * 4 * 20); // 11 channels take two blocks of 8
    print_pooled(plain_view_of(planes.data(), SHAPE.data()));
    print_pooled(nchw_view(input));
    print_pooled(blocked_view_of(blocks.data(), SHAPE.data()));
}
