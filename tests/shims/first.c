/* Stands for a host program whose MPI_Init starts libfabric. Build it with -lfabric, and load it
 * with dlopen or LD_PRELOAD, before or after netio has started. */
#include <rdma/fabric.h>
#include <stdlib.h>
#include <string.h>

__attribute__((constructor)) static void start_libfabric(void) {
    struct fi_info *offers;
    if (fi_getinfo(FI_VERSION(1, 9), NULL, NULL, 0, NULL, &offers) == 0)
        fi_freeinfo(offers);
}

/* 1 if libfabric finds a value for this variable, 0 if it finds none, and -1 if it has no such
 * variable. */
int libfabric_has_value(const char *name) {
    struct fi_param *all;
    int count, found = -1;
    if (fi_getparams(&all, &count) != 0)
        abort();
    for (int at = 0; at < count; at++)
        if (strcmp(all[at].name, name) == 0)
            found = all[at].value != NULL;
    fi_freeparams(all);
    return found;
}
