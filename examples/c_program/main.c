/* Splits RGB pixels into planes with an emitted kernel. `make` emits, builds and runs it. */
#include <stdio.h>

#include "to_planar.h"

enum { HEIGHT = 2, WIDTH = 2 };

int main(void)
{
    const uint8_t pixels[HEIGHT][WIDTH][3] = {
        {{10, 20, 30}, {11, 21, 31}},
        {{12, 22, 32}, {13, 23, 33}},
    };
    const int64_t shape[] = {HEIGHT, WIDTH, 3};
    uint8_t planes[3][HEIGHT * WIDTH];

    to_planar(pixels, planes, shape);

    for (int channel = 0; channel < 3; channel++) {
        printf("%c:", "RGB"[channel]);
        for (int at = 0; at < HEIGHT * WIDTH; at++)
            printf(" %d", planes[channel][at]);
        printf("\n");
    }
    return 0;
}
