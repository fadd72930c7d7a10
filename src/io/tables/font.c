#include "io/tables/font.h"

#include <math.h>

enum { BASELINE = 3, LETTER_GAP = 3, SPACE_WIDTH = 2, CURVE_PIECES = 6, MAX_POINTS = 96 };

/* Spaces separate strokes. A point is two hex digits, x and y, with the baseline at y = 3, small
 * letters up to a and capitals up to d. ~ marks the control point of a parabola, and two such
 * parabolas meet halfway between their control points. */
static const char *const glyphs[128] = {
    [' '] = "",
    ['!'] = "0d07 0304",
    ['"'] = "0d0a 3d3a",
    ['#'] = "3d13 6d43 0a7a 0666",
    ['$'] = "6c~5d3d~0d~0938~67~6333~1304 3f31",
    ['%'] = "0b~0d~3d~39~090b 65~67~97~93~6365 8d13",
    ['&'] = "8329~1a~1d~5d~5a38~07~0333~6378",
    ['\''] = "0d0a",
    ['('] = "3e~0b~0431",
    [')'] = "0e~3b~3401",
    ['*'] = "3d37 0c68 6c08",
    ['+'] = "0767 3a34",
    [','] = "141301",
    ['-'] = "0747",
    ['.'] = "0304",
    ['/'] = "4d02",
    ['0'] = "08~0d~6d~63~0308",
    ['1'] = "0b3d33 0363",
    ['2'] = "0b~1d3d~6d6a~68470363",
    ['3'] = "0c~1d3d~6d~6828~68~6333~1304",
    ['4'] = "535d0676",
    ['5'] = "5d1d08~2939~69~6333~1304",
    ['6'] = "5d4d~0d07~0333~63~6939~1907",
    ['7'] = "0d6d23",
    ['8'] = "38~08~0d~6d~6838~08~03~63~6838",
    ['9'] = "1323~6369~6d3d~0d~0737~5769",
    [':'] = "0304 090a",
    [';'] = "141301 191a",
    ['<'] = "6a0764",
    ['='] = "0969 0565",
    ['>'] = "0a6704",
    ['?'] = "0c~1d3d~5d~5a39~2827 2324",
    ['@'] = "77~7a~3a~34~7477 7a76~7494~b4b8~bd6d~0d07~016181",
    ['A'] = "034d83 1676",
    ['B'] = "030d3d~6d~683808 38~78~733303",
    ['C'] = "7b~6d4d~0d~0343~6375",
    ['D'] = "030d3d~7d~733303",
    ['E'] = "6d0d0363 0858",
    ['F'] = "6d0d03 0858",
    ['G'] = "7b~6d4d~0d~0343~63747747",
    ['H'] = "0d03 7d73 0878",
    ['I'] = "0d03",
    ['J'] = "4d46~4323~0305",
    ['K'] = "0d03 6d07 2973",
    ['L'] = "0d0363",
    ['M'] = "030d458d83",
    ['N'] = "030d737d",
    ['O'] = "08~0d~8d~83~0308",
    ['P'] = "030d3d~6d~673707",
    ['Q'] = "08~0d~8d~83~0308 5582",
    ['R'] = "030d3d~6d~683808 3863",
    ['S'] = "6c~5d3d~0d~0938~67~6333~1304",
    ['T'] = "0d8d 4d43",
    ['U'] = "0d07~03~73777d",
    ['V'] = "0d438d",
    ['W'] = "0d235c83ad",
    ['X'] = "0d73 7d03",
    ['Y'] = "0d488d 4843",
    ['Z'] = "0d7d0373",
    ['['] = "2e0e0121",
    ['\\'] = "0d42",
    [']'] = "0e2e2101",
    ['^'] = "093d69",
    ['_'] = "0161",
    ['`'] = "0e2c",
    ['a'] = "09~1a3a~5a5753 5737~07~0323~4355",
    ['b'] = "0e03 08~1a3a~6a~6333~1305",
    ['c'] = "59~4a3a~0a~0333~4354",
    ['d'] = "6e63 68~5a3a~0a~0333~5365",
    ['e'] = "0767~6a3a~0a~0333~5364",
    ['f'] = "4e~1e1b13 0a4a",
    ['g'] = "6a63~6030~2011 68~5a3a~0a~0333~5365",
    ['h'] = "0e03 08~1a3a~6a6763",
    ['i'] = "0a03 0d0e",
    ['j'] = "2a22~2000 2d2e",
    ['k'] = "0e03 5a06 2753",
    ['l'] = "0e05~0323",
    ['m'] = "0a03 08~1a3a~5a5753 58~6a8a~aaa7a3",
    ['n'] = "0a03 08~1a3a~6a6763",
    ['o'] = "06~0a~6a~63~0306",
    ['p'] = "0a00 08~1a3a~6a~6333~1305",
    ['q'] = "6a60 68~5a3a~0a~0333~5365",
    ['r'] = "0a03 07~1a4a",
    ['s'] = "59~4a2a~0a~07~56~5333~1304",
    ['t'] = "1c15~1343 0a4a",
    ['u'] = "0a06~0333~5365 6a63",
    ['v'] = "0a336a",
    ['w'] = "0a234a638a",
    ['x'] = "0a63 6a03",
    ['y'] = "0a33 6a21~1000",
    ['z'] = "0a5a0353",
    ['{'] = "4e~2e2c2a~2808~282623~2141",
    ['|'] = "0e00",
    ['}'] = "0e~2e2c2a~2848~282623~2101",
    ['~'] = "07~2a~4467",
};

/* NULL for the later bytes of a UTF-8 character. */
static const char *glyph_of(char byte)
{
    const unsigned char code = (unsigned char)byte;
    if ((code & 0xc0) == 0x80)
        return NULL;
    return code < 128 && glyphs[code] ? glyphs[code] : "030dada303";
}

static int hex_value(char digit)
{
    return digit <= '9' ? digit - '0' : digit - 'a' + 10;
}

static vxm_point point_at(const char *digits)
{
    return (vxm_point){hex_value(digits[0]), hex_value(digits[1]) - BASELINE};
}

static double advance_of(const char *glyph)
{
    double width = *glyph ? 0 : SPACE_WIDTH;
    for (; *glyph; glyph += 2) {
        glyph += *glyph == ' ';
        glyph += *glyph == '~';
        width = fmax(width, point_at(glyph).x);
    }
    return width + LETTER_GAP;
}

double vxm_text_width(const char *text, double size)
{
    double width = 0;
    for (; *text; text++) {
        const char *glyph = glyph_of(*text);
        width += glyph ? advance_of(glyph) : 0;
    }
    return width * size / VXM_FONT_SIZE;
}

static vxm_point between(vxm_point from, vxm_point to, double share)
{
    return (vxm_point){from.x + (to.x - from.x) * share, from.y + (to.y - from.y) * share};
}

/* Turns the glyph's first stroke into points, and moves on to the next stroke. */
static size_t trace_stroke(const char **glyph, vxm_point *points)
{
    const char *at = *glyph;
    size_t count = 1;
    points[0] = point_at(at);
    for (at += 2; *at && *at != ' '; at += 2) {
        if (*at != '~') {
            points[count++] = point_at(at);
            continue;
        }
        const vxm_point from = points[count - 1], control = point_at(++at);
        const vxm_point to =
            at[2] == '~' ? between(control, point_at(at + 3), 0.5) : point_at(at + 2);
        for (int piece = 1; piece <= CURVE_PIECES; piece++) {
            const double share = (double)piece / CURVE_PIECES;
            points[count++] =
                between(between(from, control, share), between(control, to, share), share);
        }
    }
    *glyph = at + (*at == ' ');
    return count;
}

void vxm_stroke_text(vxm_canvas *canvas, const vxm_label *label)
{
    const double scale = label->size / VXM_FONT_SIZE;
    const vxm_point origin = {floor(label->at.x) + 0.5, floor(label->at.y) - 0.5};
    double pen = scale - vxm_text_width(label->text, label->size) * label->anchor / 2;
    for (const char *text = label->text; *text; text++) {
        const char *glyph = glyph_of(*text);
        if (!glyph)
            continue;
        const double start = round(pen);
        pen += advance_of(glyph) * scale;
        while (*glyph) {
            vxm_point points[MAX_POINTS];
            const size_t count = trace_stroke(&glyph, points);
            for (size_t i = 0; i < count; i++) {
                const double along = start + points[i].x * scale, up = points[i].y * scale;
                points[i] = label->reads_upwards ? (vxm_point){origin.x - up, origin.y - along}
                                                 : (vxm_point){origin.x + along, origin.y - up};
            }
            canvas->line(canvas, points, count, 1.25 * scale, label->colour);
        }
    }
}
