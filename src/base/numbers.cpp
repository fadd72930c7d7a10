/* Numbers as text, for tables with millions of them. C has no call for the shortest text of a
 * double, so this wraps std::to_chars. */
#include <charconv>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <iterator>

extern "C" {
#include "base/text.h"
}

vxm_string vxm_real_string(double value)
{
    vxm_string words;
    const double size = std::fabs(value);
    const bool is_plain = size == 0 || (size >= 1e-4 && size < 1e16);
    char *end = std::to_chars(words.text, std::end(words.text), std::isnan(value) ? size : value,
                              is_plain ? std::chars_format::fixed : std::chars_format::scientific)
                    .ptr;
    const bool is_whole = is_plain && size == std::floor(size);
    std::memcpy(end, is_whole ? ".0" : "\0\0", 3);
    return words;
}

vxm_string vxm_integer_string(int64_t value)
{
    vxm_string words;
    /* std::to_chars of an integer is inline, and would export a table from the library. */
    std::snprintf(words.text, sizeof words.text, "%lld", (long long)value);
    return words;
}

vxm_string vxm_short_string(double value)
{
    vxm_string words;
    const double size = std::fabs(value);
    char *const first = words.text, *const last = std::end(words.text);
    *(size >= 1e-4 && size < 1e7 ? std::to_chars(first, last, value, std::chars_format::fixed)
                                 : std::to_chars(first, last, value))
         .ptr = '\0';
    return words;
}
