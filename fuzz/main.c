/* libFuzzer's entry points. VOXMILL_FUZZ_TARGET names the target. */
#include <limits.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#include "checks.h"
#include "expect.h"
#include "targets.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const target *chosen;

/* A C library may spell its calls in a way that the build does not rename. These names leave the
 * folder only to come back to it. */
static void check_confinement(void)
{
    char folder[PATH_MAX], name[2 * PATH_MAX];
    enter_folder();
    EXPECT(getcwd(folder, sizeof folder));
    write_file("a.csv", (bytes){"1\n", 2});
    write_file("list", (bytes){"a.csv\n", 6});
    EXPECT(check_image((const char *[]){"@list"}, 1));
    snprintf(name, sizeof name, "%s/a.csv", folder);
    EXPECT(!check_image((const char *[]){name}, 1));
    snprintf(name, sizeof name, "@..%s/list", strrchr(folder, '/'));
    EXPECT(!check_image((const char *[]){name}, 1));
    leave_folder();
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    const char *name = getenv("VOXMILL_FUZZ_TARGET");
    for (chosen = targets; chosen->name && !(name && !strcmp(name, chosen->name));)
        chosen++;
    if (!chosen->name) {
        fputs("Set VOXMILL_FUZZ_TARGET to one of these:\n", stderr);
        for (const target *each = targets; each->name; each++)
            puts(each->name);
        exit(2);
    }
    make_folder();
    check_confinement();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    enter_folder();
    const bytes head = unpack_files((bytes){(const char *)data, size});
    char *text = strndup(head.data, head.size);
    EXPECT(text);
    chosen->take(chosen, head, text);
    free(text);
    leave_folder();
    return 0;
}
