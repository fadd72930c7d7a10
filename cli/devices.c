/* voxmill devices */
#include <string.h>

#include "arguments.h"
#include "device_test.h"
#include "json.h"
#include "text.h"

static json_t *device_to_json(const vxm_device_info *device)
{
    return json_pack("{ss ss so sb sb sI so}", "id", device->id, "backend", device->backend, "name",
                     text_to_json(device->name), "available", device->available, "gpu",
                     device->is_gpu, "memory", (json_int_t)device->memory, "note",
                     text_to_json(device->note));
}

static void print_device(const vxm_device_info *device)
{
    if (!device->available) {
        printf("%-9s unavailable: %s\n", device->id, device->note);
        return;
    }
    printf("%-9s %s, %s", device->id, device->name, size_text((double)device->memory).text);
    if (*device->note)
        printf(" (%s)", device->note);
    putchar('\n');
}

exit_status command_devices(const arguments *given)
{
    if (given->operand_count > 0)
        return FAIL(EXIT_USAGE, "'devices' takes no argument: leave out '%s'", given->operands[0]);
    const char *named = given->values[OPTION_DEVICES];
    if (given->values[OPTION_TEST] ? given->values[OPTION_JSON] : named)
        return FAIL(EXIT_USAGE, "write 'devices --json', or 'devices --test [--devices LIST]'");

    vxm_error error;
    if (named) {
        /* A name that is misspelt or missing is not a device that fails. */
        const vxm_context_options trial = {sizeof trial, .devices = named};
        vxm_context *context = NULL;
        TRY(console_outcome(vxm_context_create(&trial, &context, &error), &error));
        vxm_context_free(context);
    }
    text_list tested = {0};
    vxm_device_list *list = NULL;
    json_t *entries = given->values[OPTION_JSON] ? allocated(json_array()) : NULL;
    vxm_status status = vxm_device_list_create(&list, &error);
    for (size_t i = 0; status == VXM_OK && i < vxm_device_list_count(list); i++) {
        vxm_device_info device = VXM_INIT(vxm_device_info);
        status = vxm_device_list_get(list, i, &device, &error);
        if (status == VXM_OK && entries)
            json_array_append_new(entries, device_to_json(&device));
        else if (status == VXM_OK)
            print_device(&device);
        if (status == VXM_OK && device.available && device.is_gpu && !named)
            text_list_take(&tested, text_format("%s", device.id));
    }
    if (status == VXM_OK && entries)
        print_json(json_incref(entries), stdout);
    json_decref(entries);
    vxm_device_list_free(list);
    for (size_t length; named && *named; named += length + (named[length] == ','))
        if ((length = strcspn(named, ",")))
            text_list_take(&tested, text_format("%.*s", (int)length, named));
    const exit_status outcome = status == VXM_OK && given->values[OPTION_TEST]
                                    ? test_devices(&tested)
                                    : console_outcome(status, &error);
    text_list_clear(&tested);
    return outcome;
}
