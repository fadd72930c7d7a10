/* cfitsio, as a program of its own: see storage/shim.h. It reads through a driver of ours and never
 * sees the file's name, in which it would take brackets, a plus or a dash as instructions. */
#include "io/formats/fits/shim.h"

#include <fitsio.h>
#include <fitsio2.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/storage/shim_main.h"

static int64_t file_bytes, position;

static int open_driver(char *name, int mode, int *handle)
{
    position = *handle = 0;
    return 0;
}

static int close_driver(int handle)
{
    return 0;
}

static int size_driver(int handle, LONGLONG *bytes)
{
    *bytes = file_bytes;
    return 0;
}

static int seek_driver(int handle, LONGLONG offset)
{
    position = offset;
    return 0;
}

/* cfitsio reads whole records, but some cameras do not pad the last one. */
static int read_driver(int handle, void *data, long bytes)
{
    const char *some;
    const int64_t offset = position;
    position += bytes;
    memset(data, 0, (size_t)bytes);
    return vxm_shim_read(data, bytes, offset) || (bytes == IOBUFLEN && vxm_shim_peek(offset, &some))
               ? 0
               : END_OF_FILE;
}

static void check(int status)
{
    if (status)
        vxm_shim_refuse(status == END_OF_FILE ? VXM_SHIM_TRUNCATED : NULL);
}

static bool holds_image(fitsfile *file)
{
    int status = 0, type, ndim = 0;
    LONGLONG shape[99];
    fits_get_hdu_type(file, &type, &status);
    if (!status && type == IMAGE_HDU)
        fits_get_img_paramll(file, 99, NULL, &ndim, shape, &status);
    check(status);
    for (int a = 0; a < ndim; a++)
        if (shape[a] < 1)
            return false;
    return ndim > 0;
}

/* Returns the number of the HDU that it has moved to. */
static int find_image(fitsfile *file, const char *part)
{
    char reason[256], images[128] = "";
    for (int hdu = 0, status = 0; fits_movabs_hdu(file, hdu + 1, NULL, &status) != END_OF_FILE;
         hdu++) {
        check(status);
        if (!holds_image(file))
            continue;
        char number[16], name[FLEN_VALUE] = "";
        snprintf(number, sizeof number, "%d", hdu);
        fits_read_key_str(file, "EXTNAME", name, NULL, &(int){0});
        if (!*part || !strcmp(part, number) || !strcasecmp(part, name))
            return hdu;
        const size_t length = strlen(images);
        if (length < 100)
            snprintf(images + length, sizeof images - length, "%s::%d%s", length ? ", " : "", hdu,
                     length < 90 ? "" : " and so on");
    }
    if (!*images)
        vxm_shim_refuse("holds no image, only headers or tables, or is truncated");
    snprintf(reason, sizeof reason, "has no image at ::%s: use %s", part, images);
    vxm_shim_refuse(reason);
}

static double number_or(fitsfile *file, const char *key, double absent)
{
    int status = 0;
    double number;
    if (!fits_read_key_dbl(file, key, &number, NULL, &status))
        return number;
    return status == KEY_NO_EXIST || status == VALUE_UNDEFINED ? absent : INFINITY;
}

static vxm_fits_image describe(fitsfile *file, int hdu)
{
    int status = 0;
    LONGLONG shape[VXM_FITS_AXES], offset;
    vxm_fits_image image = {.hdu = hdu, .is_tiled = fits_is_compressed_image(file, &status)};
    fits_get_img_paramll(file, VXM_FITS_AXES, &image.bitpix, &image.ndim, shape, &status);
    fits_get_hduaddrll(file, NULL, &offset, NULL, &status);
    check(status);
    if (image.ndim > VXM_FITS_AXES)
        vxm_shim_refuse("has more than 6 axes: reshape it");
    image.offset = offset;
    image.end = offset + file->Fptr->heapstart + file->Fptr->heapsize;
    image.scale = number_or(file, "BSCALE", 1);
    image.zero = number_or(file, "BZERO", 0);
    image.blank = number_or(file, "BLANK", number_or(file, "ZBLANK", NAN));
    for (int a = 0; a < image.ndim; a++) {
        vxm_fits_axis *axis = &image.axes[a];
        char key[FLEN_KEYWORD];
        axis->length = shape[a];
        axis->tile = image.is_tiled ? file->Fptr->tilesize[a] : 1;
        snprintf(key, sizeof key, "CDELT%d", a + 1);
        axis->step = fabs(number_or(file, key, 0));
        snprintf(key, sizeof key, "CTYPE%d", a + 1);
        fits_read_key_str(file, key, axis->type, NULL, &(int){0});
        snprintf(key, sizeof key, "CUNIT%d", a + 1);
        fits_read_key_str(file, key, axis->unit, NULL, &(int){0});
    }
    return image;
}

static void decode(fitsfile *file, const vxm_fits_image *image, const vxm_fits_request *request)
{
    long first[VXM_FITS_AXES], last[VXM_FITS_AXES], steps[VXM_FITS_AXES];
    int64_t bytes = abs(image->bitpix) / 8;
    for (int a = 0; a < VXM_FITS_AXES; a++) {
        const int64_t count = a < image->ndim ? request->count[a] : 1;
        first[a] = request->start[a] + 1;
        last[a] = request->start[a] + count;
        steps[a] = 1;
        bytes *= count;
    }
    const int type = image->bitpix == BYTE_IMG    ? TBYTE
                     : image->bitpix == SHORT_IMG ? TSHORT
                     : image->bitpix == LONG_IMG  ? TINT
                     : image->bitpix == FLOAT_IMG ? TFLOAT
                     : image->bitpix < 0          ? TDOUBLE
                                                  : TLONGLONG;
    /* Quantised floats keep NaN as a blank. Asking for blanks in others would lose infinities. */
    void *blank = image->bitpix > 0 || !file->Fptr->cn_zscale ? NULL
                  : type == TFLOAT                            ? (void *)&(float){NAN}
                                                              : (void *)&(double){NAN};
    int status = 0;
    void *data = malloc((size_t)bytes);
    check(!data);
    fits_set_bscale(file, 1, 0, &status);
    check(fits_read_subset(file, type, first, last, steps, blank, data, &(int){0}, &status));
    vxm_shim_reply(data, bytes);
    free(data);
}

void vxm_shim_serve(const void *asked)
{
    static bool has_driver;
    if (!has_driver)
        check(fits_init_cfitsio() ||
              fits_register_driver("shim://", NULL, NULL, NULL, NULL, NULL, NULL, open_driver, NULL,
                                   NULL, close_driver, NULL, size_driver, NULL, seek_driver,
                                   read_driver, NULL));
    has_driver = true;
    const vxm_fits_request *request = asked;
    file_bytes = request->file_bytes;
    fitsfile *file;
    int status = 0;
    check(fits_open_file(&file, "shim://image", READONLY, &status));
    const vxm_fits_image image = describe(file, find_image(file, request->part));
    if (request->count[0])
        decode(file, &image, request);
    else
        vxm_shim_reply(&image, sizeof image);
    fits_close_file(file, &status);
}
