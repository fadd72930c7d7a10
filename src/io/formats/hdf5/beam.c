/* What a tomography file says of its beam: the energy, the distance and the monitor. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "io/formats/hdf5/reading.h"
#include "io/meta/units.h"

static double kev_in(const char *unit)
{
    static const struct {
        const char *name;
        double kev;
    } units[] = {{"keV", 1},
                 {"kiloelectron_volt", 1},
                 {"kiloelectronvolt", 1},
                 {"eV", 1e-3},
                 {"electron_volt", 1e-3},
                 {"electronvolt", 1e-3},
                 {"J", 6.241509074460763e15},
                 {"joule", 6.241509074460763e15}};
    /* Only case tells X-rays of MeV from neutrons of meV. */
    if (!strcmp(unit, "MeV"))
        return 1e3;
    for (size_t i = 0; i < VXM_COUNT_OF(units); i++)
        if (!strcasecmp(unit, units[i].name))
            return units[i].kev;
    return 0;
}

static double metres_in(const char *unit)
{
    return vxm_length_ratio(unit, "m");
}

/* From the first place that holds a positive number; 0 if its unit is not known. A later place does
 * not stand in for that one, since it may mean something else: behind optics, the propagation
 * distance is not the detector's. */
static double read_quantity(hid_t file, const char *group, const char *const *places,
                            double (*size_of_unit)(const char *))
{
    for (; *places; places++) {
        VXM_HANDLE dataset =
            H5Dopen2(file, vxm_hdf5_find_above(file, group, *places).text, H5P_DEFAULT);
        double number;
        if (vxm_hdf5_read_number(dataset, &number) && vxm_usable_spacing(number))
            return vxm_usable_spacing(number * size_of_unit(vxm_hdf5_get_unit(dataset).text));
    }
    return 0;
}

vxm_beam vxm_hdf5_read_beam(hid_t file, const char *group)
{
    /* Never source/energy, which is that of the electrons in the ring. */
    static const char *const energies[] = {
        "instrument/beam/incident_energy", "beam/incident_energy",
        "instrument/monochromator/energy", "measurement/instrument/monochromator/energy", NULL};
    static const char *const distances[] = {"sample/propagation_distance",
                                            "instrument/detector/distance",
                                            "measurement/instrument/detector/distance", NULL};
    return (vxm_beam){.energy = read_quantity(file, group, energies, kev_in),
                      .distance = read_quantity(file, group, distances, metres_in)};
}

static vxm_status pick_monitor(const double *all, const int64_t *frames, vxm_reader *reader,
                               vxm_error *error)
{
    if (!reader)
        return VXM_OK;
    vxm_metadata *metadata = &reader->metadata;
    metadata->monitor = malloc((size_t)reader->info.shape[0] * sizeof *all);
    if (!metadata->monitor)
        return VXM_FAIL_MEMORY(error);
    metadata->monitor_count = reader->info.shape[0];
    for (int64_t i = 0; i < metadata->monitor_count; i++)
        metadata->monitor[i] = all[frames[i]];
    return VXM_OK;
}

vxm_status vxm_hdf5_read_monitor(const vxm_hdf5_input *input, const char *group, int64_t frames,
                                 vxm_reader *reader, vxm_error *error)
{
    const vxm_hdf5_text path = vxm_hdf5_find_above(input->file, group, "control/data");
    VXM_HANDLE dataset = H5Dopen2(input->file, path.text, H5P_DEFAULT);
    int64_t shape[VXM_MAX_AXES];
    /* The monitor of an aborted scan may go on past its last frame. */
    if (vxm_hdf5_shape(dataset, shape) != 1 || *shape < frames || *shape > input->key_count)
        return VXM_OK;
    const vxm_scan_fields *scan = &reader->scan;
    double *all = NULL;
    vxm_status status = vxm_hdf5_read_list(input->file, path.text, *shape, &all, error);
    if (status == VXM_ERROR_IO) {
        free(all);
        return vxm_strings_add(input->warnings, error,
                               "%s: %s cannot be read, so the monitor is left out", input->name,
                               path.text);
    }
    if (status == VXM_OK && all)
        status = pick_monitor(all, scan->projection_frames, reader, error);
    if (status == VXM_OK && all)
        status = pick_monitor(all, scan->flat_frames, scan->flats, error);
    if (status == VXM_OK && all)
        status = pick_monitor(all, scan->dark_frames, scan->darks, error);
    free(all);
    return status;
}
