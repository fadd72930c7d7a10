#include "io/meta/units.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"

typedef struct unit_size {
    const char *name;
    double size;
} unit_size;

#define MICRO "\xc2\xb5"
#define MU "\xce\xbc"

/* In micrometres. */
static const unit_size length_units[] = {{"um", 1},
                                         {MICRO "m", 1},
                                         {MU "m", 1},
                                         {"micron", 1},
                                         {"microns", 1},
                                         {"micrometer", 1},
                                         {"micrometers", 1},
                                         {"micrometre", 1},
                                         {"micrometres", 1},
                                         {"nm", 1e-3},
                                         {"mm", 1e3},
                                         {"cm", 1e4},
                                         {"m", 1e6},
                                         {"meter", 1e6},
                                         {"inch", 25400},
                                         {"nanometer", 1e-3},
                                         {"nanometre", 1e-3},
                                         {"millimeter", 1e3},
                                         {"millimetre", 1e3},
                                         {"centimeter", 1e4},
                                         {"metre", 1e6},
                                         {"pm", 1e-6},
                                         {"picometer", 1e-6},
                                         {"angstrom", 1e-4},
                                         {"\xc3\x85", 1e-4},
                                         {"\xe2\x84\xab", 1e-4},
                                         {"centimetre", 1e4},
                                         {"nanometers", 1e-3},
                                         {"millimeters", 1e3},
                                         {"centimeters", 1e4},
                                         {"meters", 1e6},
                                         {"angstroms", 1e-4},
                                         {"inches", 25400},
                                         {"km", 1e9},
                                         {"kilometer", 1e9},
                                         {"dm", 1e5},
                                         {"decimeter", 1e5},
                                         {"fm", 1e-9},
                                         {"femtometer", 1e-9}};

static const unit_size times[] = {{"s", 1},
                                  {"sec", 1},
                                  {"second", 1},
                                  {"seconds", 1},
                                  {"ms", 1e-3},
                                  {"msec", 1e-3},
                                  {"us", 1e-6},
                                  {MICRO "s", 1e-6},
                                  {MU "s", 1e-6},
                                  {"usec", 1e-6},
                                  {"ns", 1e-9},
                                  {"min", 60},
                                  {"minute", 60},
                                  {"minutes", 60},
                                  {"h", 3600},
                                  {"hr", 3600},
                                  {"hour", 3600},
                                  {"hours", 3600},
                                  {"day", 86400},
                                  {"days", 86400},
                                  {"millisecond", 1e-3},
                                  {"microsecond", 1e-6},
                                  {"nanosecond", 1e-9}};

static double size_of(const char *name, const unit_size *units, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!strcasecmp(name, units[i].name))
            return units[i].size;
    return 0;
}

static double micrometres_in(const char *unit)
{
    return size_of(unit, length_units, VXM_COUNT_OF(length_units));
}

double vxm_seconds_in(const char *unit)
{
    return size_of(unit, times, VXM_COUNT_OF(times));
}

double vxm_length_ratio(const char *from, const char *to)
{
    if (!strcmp(from, to))
        return 1;
    return micrometres_in(to) > 0 ? micrometres_in(from) / micrometres_in(to) : 0;
}

double vxm_usable_spacing(double spacing)
{
    return spacing > 0 && spacing < 1e300 ? spacing : 0;
}

void vxm_spell_unit(const char *name, char unit[VXM_UNIT_BYTES])
{
    static const char *const ours[] = {"um", "nm", "mm", "cm", "m", "pm", "angstrom"};
    for (size_t i = 0; i < VXM_COUNT_OF(ours); i++)
        if (micrometres_in(name) == micrometres_in(ours[i]))
            name = ours[i];
    int kept = 0;
    for (uint32_t code;;) {
        const int length = vxm_utf8_decode(name + kept, &code);
        if (!length || code < ' ' || kept + length >= VXM_UNIT_BYTES)
            break;
        kept += length;
    }
    snprintf(unit, VXM_UNIT_BYTES, "%.*s", kept, name);
}

/* Reads a number and any unit behind it. Returns where they end, or NULL. */
static const char *scan_length(const char *text, double *number, char unit[VXM_UNIT_BYTES])
{
    const char *at = vxm_scan_number(text + strspn(text, " "), number);
    if (!at)
        return NULL;
    at += vxm_blank_length(at);
    const int length = (int)strcspn(at, ",");
    snprintf(unit, VXM_UNIT_BYTES, "%.*s", length, at);
    return at + length;
}

vxm_status vxm_parse_lengths(const char *name, const char *text, vxm_lengths *lengths,
                             vxm_error *error)
{
    char units[3][VXM_UNIT_BYTES];
    int with_unit = 0, plain = 0;
    *lengths = (vxm_lengths){.count = 0};
    for (const char *at = text;; at++) {
        const int i = lengths->count;
        at = i < 3 ? scan_length(at, &lengths->numbers[i], units[i]) : NULL;
        if (!at)
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "%s must be one number, or y,x, or z,y,x, with no spaces, not '%s'",
                            name, text);
        if (*units[i] && micrometres_in(units[i]) == 0)
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "%s %s: '%s' is no unit of length: use nm, um, mm, cm or m", name, text,
                            units[i]);
        if (*units[i])
            vxm_spell_unit(units[i], lengths->unit);
        with_unit += *units[i] != '\0';
        plain += !*units[i] && lengths->numbers[i] != 0;
        lengths->count++;
        if (!*at)
            break;
    }
    if (with_unit && plain && !(with_unit == 1 && *units[lengths->count - 1]))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s %s mixes units and plain numbers: give a unit to the last number "
                        "alone, or to each but 0",
                        name, text);
    for (int i = 0; i < lengths->count; i++)
        if (*units[i])
            lengths->numbers[i] *= vxm_length_ratio(units[i], lengths->unit);
    return VXM_OK;
}

bool vxm_is_common_unit(const char *text)
{
    static const char *const prefixes[] = {"",         "M",        "k", "m", "u",
                                           "\xc2\xb5", "\xce\xbc", "n", "p"};
    static const char *const symbols[] = {"A",  "C",   "eV", "emu", "G", "Hz", "J", "K",       "N",
                                          "Oe", "Ohm", "Pa", "rad", "T", "V",  "W", "\xce\xa9"};
    static const char *const words[] = {
        "%",     "a.u.",   "amps",    "ampere", "arb",    "arb.",  "au",     "counts",
        "deg",   "degree", "degrees", "frame",  "frames", "gauss", "kelvin", "oersted",
        "pixel", "pixels", "px",      "tesla",  "volt",   "volts", NULL};
    char first[VXM_UNIT_BYTES];
    snprintf(first, sizeof first, "%.*s", (int)strcspn(text, " /*^"), text);
    bool is = !strncmp(text, "\xc2\xb0", 2) || vxm_find_name(first, words) >= 0 ||
              vxm_seconds_in(first) > 0 || vxm_length_ratio(first, "um") > 0;
    for (size_t p = 0; p < VXM_COUNT_OF(prefixes); p++) {
        const size_t length = strlen(prefixes[p]);
        for (size_t s = 0; s < VXM_COUNT_OF(symbols) && !strncmp(first, prefixes[p], length); s++)
            is |= !strcmp(first + length, symbols[s]);
    }
    return is;
}
