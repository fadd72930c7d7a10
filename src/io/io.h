/* Files behind two verbs, as the rest of the library sees them: read a box, write a box. */
#ifndef VXM_IO_IO_H
#define VXM_IO_IO_H

#include "io/input/input.h"
#include "io/layout/spill.h"
#include "io/output/output.h"

#endif
