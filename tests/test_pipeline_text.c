/* The pipeline language, from strings, shell words and files, and the registry behind it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/harness.h"
#include "support/job.h"

static vxm_error error;
static vxm_context *context;
static image stack;

static int prepare(void **state)
{
    vxm_context_options options = VXM_INIT(vxm_context_options);
    options.devices = "cpu";
    if (vxm_context_create(&options, &context, &error) != VXM_OK)
        give_up("%s", error.message);
    stack = image_random(info_of(VXM_FLOAT64, "z6 y11 x13"), FILL_NOISE, &(dice){1});
    return 0;
}

static int clean_up(void **state)
{
    image_free(&stack);
    vxm_context_free(context);
    return 0;
}

/* Two texts mean the same if they give the same image. */
static void expect_same_meaning(const char *text, const char *plain)
{
    const phrase label = phrase_of("\"%s\" as \"%s\"", text, plain);
    outcome wanted = job_run(&(job){.pipeline = plain, .input = &stack}, context);
    outcome got = job_run(&(job){.pipeline = text, .input = &stack}, context);
    if (expect_ok(plain, wanted.status, &wanted.error))
        expect_bits(label.text, &got, &wanted.result, NAN_BITS_COUNT);
    image_free(&got.result);
    image_free(&wanted.result);
}

/* Takes the outcome of a call that made *pipeline, and frees that. */
static void expect_parsed_as(vxm_status status, vxm_pipeline **pipeline, const char *plain)
{
    if (!expect_ok(plain, status, &error))
        return;
    const char *text = vxm_pipeline_text(*pipeline);
    expect_same_meaning(text, plain);
    vxm_pipeline *again;
    assert_ok(vxm_pipeline_parse(text, &again, &error), &error);
    assert_string_equal(vxm_pipeline_text(again), text);
    vxm_pipeline_free(again);
    vxm_pipeline_free(*pipeline);
}

static void spellings_mean_the_same(void **state)
{
    static const char *const pairs[][2] = {
        {"", "crop x=:"},
        {"  \t ", "crop x=:"},
        {"  gaussian \t 1   !  project   max ", "gaussian 1 ! project max"},
        {"Subtract_Background 1 BORDER=Nearest", "subtract-background 1 border=nearest"},
        {"PROJECT ArgMax Axis=Y", "project argmax axis=y"},
        {"convert UINT8", "convert type=uint8"},
        {"gaussian border=wrap sigma=2", "gaussian 2 border=wrap"},
        {"gaussian 2", "gaussian 0,2,2 truncate=4 border=reflect"},
        {"gaussian '1,2' border=\"wrap\"", "gaussian 1,2 border=wrap"},
        {"gaussian .5e1", "gaussian 5"},
        {"project op=max", "project max axis=z"},
        {"bin 2e0", "bin factor=1,2,2 op=mean"},
        {"crop x=1e1:1e6", "crop x=10:13:1"},
        {"add -5", "subtract operand=5"},
        {"add -.5", "subtract 0.5"},
        {"multiply 0.1234567890123456", "multiply 1.234567890123456e-1"},
        {"clip 990", "clip min=990"},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        vxm_pipeline *pipeline;
        expect_same_meaning(pairs[i][0], pairs[i][1]);
        expect_parsed_as(vxm_pipeline_parse(pairs[i][0], &pipeline, &error), &pipeline,
                         pairs[i][1]);
    }
}

static void mistakes_are_named(void **state)
{
    static const char *const mistakes[][2] = {
        {"gausian 1", "did you mean 'gaussian'"},
        {"gaussian 1 ! projcet max", "did you mean 'project'"},
        {"gaussian 1 bordre=wrap", "did you mean 'border'"},
        {"gaussian 1 border=nearst", "did you mean 'nearest'"},
        {"convert unit16", "did you mean 'uint16'"},
        {"frobnicate", "frobnicate"},
        {"gaussian", "sigma"},
        {"gaussian -1", "sigma"},
        {"gaussian nan", "sigma"},
        {"gaussian inf", "sigma"},
        {"gaussian 1x", "1x"},
        {"gaussian 1,", "sigma"},
        {"gaussian 1,2,3,4", "sigma"},
        {"gaussian 1 2", "gaussian"},
        {"gaussian 1 sigma=2", "sigma"},
        {"gaussian 1 truncate=-1", "truncate"},
        {"gaussian 1 border=", "border"},
        {"gaussian 1 project max", "gaussian"},
        {"gaussian 1 ! ! project max", "!"},
        {"! gaussian 1", "!"},
        {"gaussian 1 !", "!"},
        {"add 'unfinished", "quot"},
        {"add", "operand"},
        {"project max axis=q", "axis"},
        {"project max axis=zy", "axis"},
        {"bin 0", "factor"},
        {"bin 1.5", "factor"},
        {"crop 5", "crop"},
        {"crop x=::0", "crop"},
        {"crop x=1:2:3:4", "crop"},
        {"crop x=0.5:", "crop"},
        {"clip 5 max=4", "clip"},
    };
    for (size_t i = 0; i < COUNT_OF(mistakes); i++) {
        vxm_image_info result;
        expect_error(mistakes[i][0], result_info_of(mistakes[i][0], stack.info, &result, &error),
                     &error, VXM_ERROR_ARGUMENT, mistakes[i][1]);
    }
}

/* Takes a pipeline whose one operand must be called `name`, and frees it. */
static void expect_operand_name(vxm_pipeline *pipeline, const char *name)
{
    vxm_pipeline *both[2] = {pipeline};
    assert_ok(vxm_pipeline_parse(vxm_pipeline_text(pipeline), &both[1], &error), &error);
    vxm_source *source = unreadable_source(stack.info);
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        vxm_image_info info = VXM_INIT(vxm_image_info);
        const char *text = vxm_pipeline_text(both[i]);
        /* No such file exists, so this succeeds only if the names agree. */
        if (expect_ok(text, vxm_pipeline_bind(both[i], name, source, &error), &error))
            expect_ok(text, vxm_result_info(source, both[i], &info, &error), &error);
        vxm_pipeline_free(both[i]);
    }
    vxm_source_free(source);
}

static void quotes_group_and_backslashes_are_literal(void **state)
{
    static const char *const cases[][2] = {
        {"add 'my darks.tif'", "my darks.tif"},
        {"add operand=\"Bob's darks.tif\"", "Bob's darks.tif"},
        {"add 'now ! later.tif' ! clip 0", "now ! later.tif"},
        {"add '!'", "!"},
        {"add C:\\new\\darks.tif", "C:\\new\\darks.tif"},
        {"add \"my darks\\\"", "my darks\\"},
        {"add runs/t=3.tif", "runs/t=3.tif"},
        {"add operand=t=3.tif", "t=3.tif"},
        {"add ./5", "./5"},
        {"add Darks_1.TIF", "Darks_1.TIF"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        vxm_pipeline *pipeline;
        if (expect_ok(cases[i][0], vxm_pipeline_parse(cases[i][0], &pipeline, &error), &error))
            expect_operand_name(pipeline, cases[i][1]);
    }
}

static void each_shell_word_is_one_token(void **state)
{
    static const char *const names[] = {"my darks.tif", "5\" at Bob's.tif", "a ! b", "#1.tif"};
    static const char *const words[] = {"gaussian", "1,2", "border=wrap", "!", "project", "max"};
    static const char *const lone[] = {"gaussian 1,2 border=wrap ! project max"};
    vxm_pipeline *pipeline;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *const step[] = {"add", names[i]};
        if (expect_ok(names[i], vxm_pipeline_from_words(step, 2, &pipeline, &error), &error))
            expect_operand_name(pipeline, names[i]);
    }
    expect_parsed_as(vxm_pipeline_from_words(words, COUNT_OF(words), &pipeline, &error), &pipeline,
                     lone[0]);
    expect_parsed_as(vxm_pipeline_from_words(lone, 1, &pipeline, &error), &pipeline, lone[0]);
    expect_parsed_as(vxm_pipeline_from_words(words, 0, &pipeline, &error), &pipeline, "");
}

static vxm_status load_text(const char *content, vxm_pipeline **pipeline)
{
    const char *folder = getenv("TMPDIR");
    phrase path = phrase_of("%s/voxmill-pipeline-XXXXXX", folder ? folder : "/tmp");
    const int file = mkstemp(path.text);
    if (file < 0 || dprintf(file, "%s", content) < 0 || close(file) != 0)
        give_up("cannot write %s", path.text);
    const vxm_status status = vxm_pipeline_load(path.text, pipeline, &error);
    unlink(path.text);
    return status;
}

static void files_hold_one_step_a_line(void **state)
{
    static const char *const files[] = {
        "gaussian 1 border=wrap\nproject max\n",
        "gaussian 1 border=wrap\rproject max",
        "\xef\xbb\xbfgaussian 1 border=wrap\r\nproject max\r\n",
        "# Bob's recipe\n\n  gaussian 1 border=wrap # ! clip 0\n\t\n#bin 2\nproject max\n#",
        "gaussian 1 border=wrap ! project max\n",
    };
    vxm_pipeline *pipeline;
    for (size_t i = 0; i < COUNT_OF(files); i++)
        expect_parsed_as(load_text(files[i], &pipeline), &pipeline,
                         "gaussian 1 border=wrap ! project max");
    expect_error("an empty file", load_text("# nothing\n", &pipeline), &error, VXM_ERROR_ARGUMENT,
                 "no step");
    assert_ok(load_text("add 'run #3.tif' # the darks\n", &pipeline), &error);
    expect_operand_name(pipeline, "run #3.tif");
    expect_error("a misspelt line", load_text("bin 2\ngausian 1\n", &pipeline), &error,
                 VXM_ERROR_ARGUMENT, "did you mean 'gaussian'");
    expect_error("a missing file", vxm_pipeline_load("no/such/recipe", &pipeline, &error), &error,
                 VXM_ERROR_IO, "no/such/recipe");
}

static void check_parameters(size_t step, const vxm_step_info *info)
{
    vxm_parameter_info parameter = VXM_INIT(vxm_parameter_info);
    for (size_t p = 0; p < info->parameter_count; p++) {
        assert_ok(vxm_parameter_describe(step, p, &parameter, &error), &error);
        assert_true(parameter.name[0] && parameter.help[0]);
        /* A column or an image may have words besides, as monitor=true. */
        if (strcmp(parameter.kind, "column") != 0 && strcmp(parameter.kind, "operand") != 0)
            assert_int_equal(parameter.choices != NULL, strstr(parameter.kind, "choice") != NULL);
        assert_false(parameter.required && parameter.default_text);
        assert_false(parameter.bare && p > 0);
    }
    assert_int_equal(vxm_parameter_describe(step, info->parameter_count, &parameter, NULL),
                     VXM_ERROR_ARGUMENT);
}

static void every_step_is_documented_with_a_valid_example(void **state)
{
    vxm_step_info info = VXM_INIT(vxm_step_info);
    assert_true(vxm_step_count() > 0);
    for (size_t step = 0; step < vxm_step_count(); step++) {
        size_t found;
        vxm_pipeline *example = NULL;
        assert_ok(vxm_step_describe(step, &info, &error), &error);
        assert_ok(vxm_step_find(info.name, &found, &error), &error);
        assert_int_equal(found, step);
        assert_true(info.summary[0] && info.help[0]);
        assert_null(strchr(info.summary, '\n'));
        assert_non_null(strstr(info.example, info.name));
        expect_ok(info.example, vxm_pipeline_parse(info.example, &example, &error), &error);
        vxm_pipeline_free(example);
        check_parameters(step, &info);
    }
    assert_int_equal(vxm_step_describe(vxm_step_count(), &info, NULL), VXM_ERROR_ARGUMENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        NOTING_TEST(spellings_mean_the_same),
        NOTING_TEST(mistakes_are_named),
        NOTING_TEST(quotes_group_and_backslashes_are_literal),
        NOTING_TEST(each_shell_word_is_one_token),
        NOTING_TEST(files_hold_one_step_a_line),
        NOTING_TEST(every_step_is_documented_with_a_valid_example),
    };
    return cmocka_run_group_tests(tests, prepare, clean_up);
}
