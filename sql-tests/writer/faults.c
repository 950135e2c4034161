// Preloaded into the binary, this counts the calls that change the file system. At the one
// numbered FAULT_STEP it does what FAULT says, and creates the file FAULT_REACHED:
//   kill   SIGKILL, just before the call
//   once   that call fails
//   full   that call and all later ones fail, as on a full disk
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int fails(void) {
    static atomic_int steps;
    int step = steps++, chosen = atoi(getenv("FAULT_STEP"));
    const char *fault = getenv("FAULT");
    if (step == chosen) {
        close(creat(getenv("FAULT_REACHED"), 0600));
        if (!strcmp(fault, "kill")) raise(SIGKILL);
    }
    errno = ENOSPC;
    return step == chosen || (step > chosen && !strcmp(fault, "full"));
}

static int is_file(int descriptor) {
    struct stat status;
    return !fstat(descriptor, &status) && S_ISREG(status.st_mode);
}

#define WRAP(result, name, counts, parameters, ...)                             \
    result name parameters {                                                    \
        result(*real) parameters = dlsym(RTLD_NEXT, #name);                     \
        return (counts) && fails() ? -1 : real(__VA_ARGS__);                    \
    }

WRAP(int, mkdir, 1, (const char *path, mode_t mode), path, mode)
WRAP(int, rmdir, 1, (const char *path), path)
WRAP(int, unlink, 1, (const char *path), path)
WRAP(int, unlinkat, 1, (int folder, const char *path, int flags), folder, path, flags)
WRAP(int, rename, 1, (const char *from, const char *to), from, to)
WRAP(int, chmod, 1, (const char *path, mode_t mode), path, mode)
WRAP(int, fsync, 1, (int file), file)
WRAP(ssize_t, write, is_file(file), (int file, const void *bytes, size_t size), file, bytes, size)
