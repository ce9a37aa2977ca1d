#include "process/causes.h"

#include <errno.h>

const char *cause_of(int error)
{
    switch (error) {
    case EINTR: return "it was killed";
    case EACCES:
    case EPERM: return "permission was denied";
    case ENOMEM:
    case EAGAIN: return "the system is out of memory or of processes";
#ifdef EDQUOT
    case EDQUOT:
#endif
    case ENOSPC: return "the disk is full";
    case ENOENT: return "it or its folder is gone";
    case EFBIG: return "it would pass the limit on file size";
    default: return "the system refused";
    }
}
