#include "support/random_pipeline.h"

#include <string.h>

#include "support/draft.h"

random_pipeline random_pipeline_of(int seed, const char *plot)
{
    random_pipeline p = {0};
    draft state = {.dice = {(uint64_t)seed}};
    fill kind;
    p.input = draw_input(&state, &kind);
    phrase wishes = phrase_of("%s", plot);
    char *rest = wishes.text;
    for (const char *wish; (wish = strsep(&rest, " ")); p.step_count++) {
        state.position = p.step_count;
        p.steps[p.step_count] = draw_step(&state, wish);
        p.operands[p.step_count] = state.operand;
        phrase_add(&p.text, "%s%s", p.step_count ? " ! " : "", p.steps[p.step_count].text);
    }
    p.varies_by_backend = state.varies_by_backend;

    p.label = phrase_of("[seed %d: %s | %s | %s]", seed, p.text.text,
                        info_phrase(&p.input.info).text, fill_names[kind]);
    for (int s = 0; s < p.step_count; s++)
        if (p.operands[s].data)
            phrase_add(&p.label, " with %s", info_phrase(&p.operands[s].info).text);
    return p;
}

random_pipeline random_pipeline_create(int seed)
{
    /* The plots that name their steps are those that the planner fuses, or finds hard. */
    static const char *const plots[] = {"?",
                                        "? ?",
                                        "? ? ?",
                                        "? ? ?",
                                        "? ? ? ?",
                                        "? ? ? ? ?",
                                        "? ? ? ? ? ?",
                                        "blur extremum",
                                        "blur voxel extremum",
                                        "blur voxel voxel extremum",
                                        "voxel blur voxel",
                                        "blur extremum voxel",
                                        "blur crop blur",
                                        "blur bin blur",
                                        "crop blur crop blur",
                                        "project project",
                                        "blur project blur project",
                                        "project blur ?",
                                        "voxel voxel voxel",
                                        "blur project",
                                        "rank correction rank correction",
                                        "bilateral global",
                                        "rank crop rank",
                                        "global global",
                                        "global blur extremum",
                                        "flatfield correction flatfield",
                                        "rank global rank",
                                        "crop bilateral crop bilateral",
                                        "blur global project",
                                        "global",
                                        "drop ?",
                                        "blur drop ? ?",
                                        "drop bilateral",
                                        "drop blur drop rank",
                                        "voxel drop global",
                                        "drop rank project",
                                        "blur search rank",
                                        "threshold objects",
                                        "threshold objects objects ?",
                                        "window global objects"};
    return random_pipeline_of(seed, plots[(size_t)seed % COUNT_OF(plots)]);
}

job random_pipeline_job(const random_pipeline *p)
{
    job work = {.label = p->label.text, .pipeline = p->text.text, .input = &p->input};
    for (int s = 0; s < p->step_count; s++)
        work.operands[s] = p->operands[s].data ? &p->operands[s] : NULL;
    return work;
}

void random_pipeline_free(random_pipeline *p)
{
    image_free(&p->input);
    for (int s = 0; s < p->step_count; s++)
        image_free(&p->operands[s]);
}
