/* What a plot is drawn on. Coordinates are pixels from the top left corner. */
#ifndef VXM_IO_TABLES_CANVAS_H
#define VXM_IO_TABLES_CANVAS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { VXM_PLOT_WIDTH = 1000, VXM_PLOT_HEIGHT = 600 };

typedef struct vxm_point {
    double x, y;
} vxm_point;

typedef uint32_t vxm_colour; /* 0xRRGGBB */

/* In halves of the text's width. */
typedef enum vxm_anchor { VXM_AT_START = 0, VXM_AT_MIDDLE = 1, VXM_AT_END = 2 } vxm_anchor;

typedef struct vxm_label {
    const char *text; /* valid UTF-8 without control characters */
    vxm_point at;     /* on the baseline */
    vxm_anchor anchor;
    bool reads_upwards;
    double size;
    vxm_colour colour;
} vxm_label;

/* Starts out white. */
typedef struct vxm_canvas vxm_canvas;
struct vxm_canvas {
    void (*line)(vxm_canvas *canvas, const vxm_point *points, size_t count, double width,
                 vxm_colour colour);
    /* Fills steps that run left to right on whole pixels, down to where they start and end. */
    void (*area)(vxm_canvas *canvas, const vxm_point *steps, size_t count, double opacity,
                 vxm_colour colour);
    void (*text)(vxm_canvas *canvas, const vxm_label *label);
};

#endif
