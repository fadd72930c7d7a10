/* libFuzzer's changes of single bytes seldom spell a number at the edge of a type, which is what a
 * parser of text is most likely to get wrong. */
#include <ctype.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);

static const char *const edges[] = {"0",
                                    "1",
                                    "-1",
                                    "0.5",
                                    "65536",
                                    "2147483647",
                                    "4294967296",
                                    "36028797018963968",
                                    "4611686018427387904",
                                    "-4611686018427387904",
                                    "9223372036854775807",
                                    "1e9",
                                    "1e18",
                                    "1e308",
                                    "-1e308",
                                    "1e-320",
                                    "nan",
                                    "inf",
                                    "null"};

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    const char *edge = edges[(size_t)rand_r(&seed) % VXM_COUNT_OF(edges)];
    size_t start = size && rand_r(&seed) % 3 == 0 ? (size_t)rand_r(&seed) % size : size;
    while (start < size && !isdigit(data[start]))
        start++;
    size_t end = start;
    while (end < size && (isdigit(data[end]) || data[end] == '.'))
        end++;
    const size_t length = strlen(edge), changed = size - (end - start) + length;
    if (start == size || changed > room)
        return LLVMFuzzerMutate(data, size, room);
    memmove(data + start + length, data + end, size - end);
    memcpy(data + start, edge, changed - start - (size - end));
    return changed;
}
