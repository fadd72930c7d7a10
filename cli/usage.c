/* What the commands and options are, and the help made from that. */
#include <stdio.h>

#include "arguments.h"
#include "text.h"

enum { OPTION_HELP_COLUMN = 28 };

const option options[OPTION_COUNT] = {
    [OPTION_OUTPUT] =
        {"output", 'o', "OUTPUT",
         "The file for the last result; a name such as f_{z:04d}.tif writes one file a frame, "
         "{name} stands for each of several results, and - prints a measurement."},
    [OPTION_PIPELINE] = {"pipeline", 0, "FILE",
                         "Read the pipeline from a file: one step a line, # comments."},
    [OPTION_AXES] = {"axes", 0, "LETTERS", "Rename the input's axes, as in tyx."},
    [OPTION_JOIN] = {"join", 0, "AXIS",
                     "The axis along which several files are joined. Default: z for frames, t "
                     "for stacks."},
    [OPTION_RAW] =
        {"raw", 0, "TYPE:Z,Y,X[:OFFSET]",
         "Read files that have no header, as in uint16:100,2048,2048. uint16be is big-endian."},
    [OPTION_PAGES] = {"pages", 0, "AXIS=N,...",
                      "The axes that a TIFF's pages stand for, slowest first, as in t=6,c=2."},
    [OPTION_MISSING] = {"missing", 0, "refuse|fill",
                        "For frames that an HDF5 dataset lacks: refuse (default), or read them as "
                        "its fill value."},
    [OPTION_SPACING] = {"spacing", 0, "Z,Y,X",
                        "Set or correct the input's voxel size, as in 2,0.5,0.5um or 0.5,0.5um."},
    [OPTION_INTERVAL] = {"interval", 0, "SECONDS", "Set or correct the time between time points."},
    [OPTION_DEVICES] = {"devices", 0, "LIST",
                        "auto (default), all, cpu, cuda, opencl, cuda:N or opencl:N, "
                        "comma-separated. A device named twice gets two workers."},
    [OPTION_MEMORY] = {"memory", 0, "SIZE",
                       "Cap on host memory for image data, such as 64M or 1.5GiB. Default: a "
                       "share of what is free."},
    [OPTION_DEVICE_MEMORY] = {"device-memory", 0, "SIZE",
                              "Cap for each device. Default: from what is free on it."},
    [OPTION_THREADS] = {"threads", 0, "N", "Default: the CPUs that this process may use."},
    [OPTION_SCRATCH] = {"scratch", 0, "DIR",
                        "Where to keep what does not fit under the cap: a compressed input that "
                        "would be decompressed over and over, and images that later passes need. "
                        "Default: beside the output."},
    [OPTION_OVERWRITE] = {"overwrite", 0, NULL, "Replace existing outputs; never an input."},
    [OPTION_RESUME] = {"resume", 0, NULL,
                       "Skip outputs that the same command has finished, and complete an "
                       "unfinished Zarr store or series even with --overwrite."},
    [OPTION_COMPRESS] =
        {"compress", 0, "NAME[:LEVEL]",
         "For -o: none, deflate, zstd, blosc or lzw, as far as the format has them. "
         "Default: none, but blosc for Zarr."},
    [OPTION_FORMAT_VERSION] =
        {"format-version", 0, "N",
         "For Zarr, 2 (default; OME-Zarr 0.4) or 3 (0.5, in shards). For NIfTI, 1 or 2."},
    [OPTION_LEVELS] = {"levels", 0, "auto|N",
                       "For OME-Zarr and OME-TIFF, write a pyramid of N resolutions; auto halves "
                       "down to 512 x 512. Default: auto for .ome.zarr, otherwise 1."},
    [OPTION_CHUNKS] = {"chunks", 0, "Z,Y,X",
                       "For Zarr, the voxels of a chunk along the last axes, as in 64,64,64. "
                       "Default: up to 1 MiB of one frame."},
    [OPTION_EXPLAIN] = {"explain", 0, NULL,
                        "Print passes, tiles, memory, halo overhead and devices; write nothing."},
    [OPTION_REPORT] =
        {"report", 0, "FILE",
         "Write seconds, passes, devices, warnings and found numbers as JSON; - is stdout."},
    [OPTION_QUIET] = {"quiet", 'q', NULL, "No progress bar, and no found numbers."},
    [OPTION_JSON] = {"json", 0, NULL, "Print JSON."},
    [OPTION_MARKDOWN] = {"markdown", 0, NULL, "Print Markdown."},
    [OPTION_TEST] = {"test", 0, NULL, "Check each device against the CPU, and print its rates."},
    [OPTION_HELP] = {"help", 'h', NULL, "Print this help."},
    [OPTION_VERSION] = {"version", 0, NULL, "Print the version."},
    [OPTION_MAN] = {"man", 0, NULL, "Print the manual page, for 'man -l -'."},
    [OPTION_COMPLETION] = {"completion", 0, NULL, "Print the completion script for bash."},
};

/* Those from --output to --quiet. */
#define JOB_OPTIONS (OPTION_BIT(OPTION_QUIET + 1) - 1)

const command commands[COMMAND_COUNT] = {
    {"run", "INPUT... -o OUTPUT [OPTIONS] [PIPELINE]", "Run one job",
     "Streams one image through the pipeline. An input is a file, a folder, a glob pattern or "
     "@list.txt, and file.h5::/path names a dataset; several files are joined into one image. "
     "Steps are separated by '!'; with none, "
     "the image is copied. 'as NAME' names the current result, 'from NAME' goes on from it or from "
     "a file, and 'write PATH' writes one more output.",
     "run stack.tif -o max.tif subtract-background 1,5,5 ! project max", JOB_OPTIONS, command_run},
    {"batch", "INPUT... -o 'out/{stem}.tif' [OPTIONS] PIPELINE", "Run one job for each input",
     "Each argument, glob match or line of an @list.txt is a job, dealt to whichever device is "
     "free. {stem} stands for the input's name without its folder and extension, after -o and "
     "after 'write'. A job that "
     "fails does not stop the others.",
     "batch 'raw/*.tif' -o 'max/{stem}.tif' subtract-background 1,5,5 ! project max", JOB_OPTIONS,
     command_batch},
    {"info", "INPUT... [OPTIONS]", "Describe an image",
     "Prints the format, shape, axes, type, voxel size and channel names of the image that 'run' "
     "would read from the same inputs.",
     "info frames/ --json",
     OPTION_BIT(OPTION_AXES) | OPTION_BIT(OPTION_JOIN) | OPTION_BIT(OPTION_RAW) |
         OPTION_BIT(OPTION_PAGES) | OPTION_BIT(OPTION_MISSING) | OPTION_BIT(OPTION_SPACING) |
         OPTION_BIT(OPTION_INTERVAL) | OPTION_BIT(OPTION_JSON),
     command_info},
    {"devices", "[--json | --test [--devices LIST]]", "List the devices, or test them",
     "Prints the devices that were found and, for a back end without one, why and what to install. "
     "With --test, it runs a few pipelines on the CPU and each GPU, and fails if a result differs "
     "from the CPU's.",
     "devices --test",
     OPTION_BIT(OPTION_JSON) | OPTION_BIT(OPTION_TEST) | OPTION_BIT(OPTION_DEVICES),
     command_devices},
    {"steps", "[NAME] [--json | --markdown]", "List the steps, or describe one",
     "Lists the steps that a pipeline can hold. With a name, describes that step and its "
     "parameters.",
     "steps gaussian", OPTION_BIT(OPTION_JSON) | OPTION_BIT(OPTION_MARKDOWN), command_steps},
};

static void print_options(unsigned chosen)
{
    puts("\nOptions:");
    for (int id = 0; id < OPTION_COUNT; id++) {
        const option *shown = &options[id];
        if (!(chosen & OPTION_BIT(id)))
            continue;
        int column = shown->letter ? printf("  -%c, ", shown->letter) : printf("  ");
        column += printf("--%s %s", shown->name, shown->value ? shown->value : "");
        printf("%*s", OPTION_HELP_COLUMN - column, "");
        print_wrapped(shown->help, OPTION_HELP_COLUMN);
    }
}

static void print_overview(void)
{
    puts("voxmill streams image stacks through a pipeline of steps, on GPUs or the CPU.\n\nUsage:");
    for (int i = 0; i < COMMAND_COUNT; i++)
        printf("  voxmill %s %s\n      %s\n", commands[i].name, commands[i].usage,
               commands[i].summary);
    print_options(JOB_OPTIONS | ~(OPTION_BIT(OPTION_HELP) - 1));
    printf("\nExample:\n  voxmill %s\n\n", commands[0].example);
    print_wrapped("Exit status: 0 done, 2 a wrong command line or pipeline, 1 any other failure, "
                  "130 interrupted. 'voxmill COMMAND --help' says more about a command.",
                  0);
}

void print_help(const command *topic)
{
    if (!topic) {
        print_overview();
        return;
    }
    printf("Usage: voxmill %s %s\n\n", topic->name, topic->usage);
    print_wrapped(topic->help, 0);
    print_options(topic->options | OPTION_BIT(OPTION_HELP));
    printf("\nExample:\n  voxmill %s\n", topic->example);
}
