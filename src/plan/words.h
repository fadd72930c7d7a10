/* The three words that stand where steps do: as, from and write. They are parsed and described like
 * steps, but add no node: run/binding.c carries them out. */
#ifndef VXM_PLAN_WORDS_H
#define VXM_PLAN_WORDS_H

#include "steps/step.h"

enum { VXM_AS, VXM_FROM, VXM_WRITE, VXM_WORD_COUNT };
enum { VXM_WRITE_PATH, VXM_WRITE_COMPRESS, VXM_WRITE_VERSION, VXM_WRITE_LEVELS, VXM_WRITE_CHUNKS };

extern const vxm_step vxm_words[VXM_WORD_COUNT];

static inline bool vxm_is_word(const vxm_step *step)
{
    return !step->build;
}

#endif
