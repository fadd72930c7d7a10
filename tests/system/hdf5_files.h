/* HDF5 files as the library itself makes and sees them. */
#ifndef SYSTEM_HDF5_FILES_H
#define SYSTEM_HDF5_FILES_H

#include "support/common.h"

/* Of every link, attribute and value. False if any cannot be read. */
bool digest_hdf5(const char *path, uint64_t *digest);
/* Files, datasets and the like that the process has open. */
int64_t open_hdf5_objects(void);

/* Each writes zyx voxels to /data in a way that voxmill does not. */
void write_plain_chunks(const char *path, const uint16_t *voxels, const int64_t *shape);
void write_external(const char *path, const char *raw, const uint16_t *voxels,
                    const int64_t *shape);
void write_virtual(const char *path, const char *source, const int64_t *shape);
/* A DataExchange scan with two flats, two darks and angles. */
void write_scan(const char *path, const uint16_t *voxels, const int64_t *shape);

#endif
