// A small inference runtime. All of its addressing is exported C, so each layer is written once and
// serves every layout.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "blocked.h"
#include "filter.h"
#include "padded.h"
#include "padded_nhwc.h"
#include "plain.h"
#include "to_nhwc.h"

// Each view is a type of its own, so overloads give them all the same two functions.
#define OVERLOAD_FOR(NAME)                                                                       \
    inline float get(NAME##_view view, int64_t n, int64_t c, int64_t h, int64_t w)               \
    {                                                                                            \
        return NAME##_get(view, n, c, h, w);                                                     \
    }                                                                                            \
    inline void set(NAME##_view view, int64_t n, int64_t c, int64_t h, int64_t w, float value)   \
    {                                                                                            \
        NAME##_set(view, n, c, h, w, value);                                                     \
    }

OVERLOAD_FOR(plain)
OVERLOAD_FOR(padded)
OVERLOAD_FOR(padded_nhwc)
OVERLOAD_FOR(blocked)
OVERLOAD_FOR(filter)

using Sizes = std::array<int64_t, 4>;

// Four axes, outermost first. The two inner ones have a border, as Arm Compute Library gives them.
class Tensor {
public:
    Tensor(const Sizes &shape, int64_t border) : shape(shape)
    {
        strides[3] = sizeof(float);
        strides[2] = strides[3] * (shape[3] + 2 * border);
        strides[1] = strides[2] * (shape[2] + 2 * border);
        strides[0] = strides[1] * shape[1];
        first_ = border * (strides[2] + strides[3]);
        memory_.resize(strides[0] * shape[0]);
    }

    void *data() { return memory_.data() + first_; }

    Sizes shape, strides;

private:
    std::vector<char> memory_;
    int64_t first_;
};

inline padded_view nchw_view(Tensor &tensor)
{
    return padded_view_of(tensor.data(), tensor.shape.data(), tensor.strides.data());
}

// The tensor lists its sizes as N, H, W, C, and a view takes them in the order of its index.
inline padded_nhwc_view nhwc_view(Tensor &tensor)
{
    const auto as_nchw = [](const Sizes &n) { return Sizes{n[0], n[3], n[1], n[2]}; };
    return padded_nhwc_view_of(tensor.data(), as_nchw(tensor.shape).data(), as_nchw(tensor.strides).data());
}

inline Tensor transpose_layer(Tensor &nchw, int64_t border)
{
    const Sizes &n = nchw.shape;
    Tensor nhwc({n[0], n[2], n[3], n[1]}, border);
    to_nhwc(nchw.data(), nhwc.data(), n.data(), nchw.strides.data(), nhwc.strides.data());
    return nhwc;
}

// The greatest of each 2 x 2 window. `shape` is the output's.
template <class Input, class Output> void pooling_layer(Input input, Output output, Sizes shape)
{
    for (int64_t n = 0; n < shape[0]; n++)
        for (int64_t c = 0; c < shape[1]; c++)
            for (int64_t h = 0; h < shape[2]; h++)
                for (int64_t w = 0; w < shape[3]; w++) {
                    const auto at = [&](int down, int right) { return get(input, n, c, 2 * h + down, 2 * w + right); };
                    set(output, n, c, h, w, std::max(std::max(at(0, 0), at(0, 1)), std::max(at(1, 0), at(1, 1))));
                }
}

// One output of a convolution, for the window whose corner is at (row, column). `shape` is the filters'.
template <class Input>
float convolve(Input input, filter_view filters, Sizes shape, int64_t filter, int64_t row, int64_t column)
{
    float sum = 0;
    for (int64_t c = 0; c < shape[1]; c++)
        for (int64_t h = 0; h < shape[2]; h++)
            for (int64_t w = 0; w < shape[3]; w++)
                sum += get(input, 0, c, row + h, column + w) * get(filters, filter, c, h, w);
    return sum;
}
