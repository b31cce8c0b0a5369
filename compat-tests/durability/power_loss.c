/* An LD_PRELOAD library that notes what a process has made durable. disk.py reads the notes and
 * takes back the rest. It sees only calls made through libc, and assumes that files are only
 * appended to or truncated. An extent may be allocated ahead of its appends.
 * sync_file_range makes nothing durable, so it is not hooked.
 *
 *   POWER_LOSS_ROOT     the directory to watch, as a real path
 *   POWER_LOSS_STATE    a directory on the same file system, which holds
 *                         journal     the notes
 *                         attic/      all that was deleted, by inode, so that it can come back
 *                                     and no inode is ever reused
 *                         fail-syncs  while this exists, syncs fail with EIO
 *                         slow-syncs  likewise, they take 200 ms longer
 *                         hang-syncs  likewise, they do not return
 *                         fail-writes likewise, writes fail with EIO
 *                         full        likewise, writes store half and then fail with ENOSPC
 *   POWER_LOSS_AT_SYNC  if set to N, the process is killed as its Nth sync begins
 *
 * A note is one line of tab-separated fields. It ends in ".", because a kill can cut it short.
 *
 *   length THREAD INODE BYTES      how much of a file is written, as a sync begins
 *   listing THREAD INODE ENTRY...  a directory, as a sync, rename or deletion begins
 *   synced THREAD INODE            that thread's sync succeeded
 *   truncate THREAD INODE BYTES
 *   killed THREAD INODE            POWER_LOSS_AT_SYNC fired
 *
 * An ENTRY is INODE/d/NAME for a directory and INODE/f/NAME for a file. */
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static const char *root;
static int state, attic, journal;
static long syncs_until_kill;
/* Held from looking at a file or directory until its note is written, to keep notes in order. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void require(bool ok, const char *what) {
    if (ok) return;
    fprintf(stderr, "power-loss shim: cannot %s: %s\n", what, strerror(errno));
    abort();
}

__attribute__((constructor)) static void start(void) {
    const char *state_path = getenv("POWER_LOSS_STATE"), *at_sync = getenv("POWER_LOSS_AT_SYNC");
    root = getenv("POWER_LOSS_ROOT");
    require(root && state_path, "run without POWER_LOSS_ROOT and POWER_LOSS_STATE");
    state = open(state_path, O_PATH | O_CLOEXEC);
    attic = openat(state, "attic", O_PATH | O_CLOEXEC);
    journal = openat(state, "journal", O_WRONLY | O_APPEND | O_CLOEXEC);
    require(attic >= 0 && journal >= 0, "open its state");
    syncs_until_kill = at_sync ? atol(at_sync) : 0;
}

/* Returns the length of the path, which does not end in a zero. */
static ssize_t path_of(int fd, char path[PATH_MAX]) {
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return readlink(link, path, PATH_MAX);
}

static bool watched(int fd, struct stat *status) {
    char path[PATH_MAX];
    if (!root || fstat(fd, status) != 0) return false;
    ssize_t length = path_of(fd, path);
    ssize_t prefix = (ssize_t)strlen(root);
    return length >= prefix && memcmp(path, root, (size_t)prefix) == 0 &&
           (length == prefix || path[prefix] == '/');
}

static bool has_fault(const char *name) { return root && faccessat(state, name, F_OK, 0) == 0; }

/* Writes */

static bool write_fails(int fd, const void *bytes, size_t count) {
    struct stat status;
    bool is_full = has_fault("full");
    if (!(is_full || has_fault("fail-writes")) || !watched(fd, &status)) return false;
    if (is_full && REAL(write)(fd, bytes, count / 2) < 0) return true;
    errno = is_full ? ENOSPC : EIO;
    return true;
}

ssize_t write(int fd, const void *bytes, size_t count) {
    return write_fails(fd, bytes, count) ? -1 : REAL(write)(fd, bytes, count);
}

ssize_t writev(int fd, const struct iovec *parts, int count) {
    if (count > 0 && write_fails(fd, parts->iov_base, parts->iov_len)) return -1;
    return REAL(writev)(fd, parts, count);
}

/* Notes */

static void note(const char *kind, ino_t inode, const char *fields) {
    char *line;
    int length = asprintf(&line, "\n%s\t%d\t%ju%s\t.", kind, gettid(), (uintmax_t)inode, fields);
    require(length > 0 && REAL(write)(journal, line, (size_t)length) == length, "write the journal");
    free(line);
}

static void note_bytes(const char *kind, ino_t inode, off_t bytes) {
    char field[32];
    snprintf(field, sizeof field, "\t%jd", (intmax_t)bytes);
    note(kind, inode, field);
}

static void note_listing(int fd, ino_t inode) {
    char *fields;
    size_t length;
    FILE *out = open_memstream(&fields, &length);
    DIR *directory = fdopendir(openat(fd, ".", O_RDONLY | O_CLOEXEC));
    require(out && directory, "list a directory");
    for (struct dirent *entry; (entry = readdir(directory));) {
        const char *name = entry->d_name;
        struct stat status;
        if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0) continue;
        require(fstatat(fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0, "inspect an entry");
        char kind = S_ISDIR(status.st_mode) ? 'd' : 'f';
        fprintf(out, "\t%ju/%c/%s", (uintmax_t)status.st_ino, kind, name);
    }
    closedir(directory);
    fclose(out);
    note("listing", inode, fields);
    free(fields);
}

/* Syncs */

/* An extent that is open for writing ends at its file position, whatever is allocated beyond. */
static off_t written_bytes(int fd, const struct stat *status) {
    char path[PATH_MAX];
    ssize_t length = path_of(fd, path);
    bool is_extent = length > 7 && memcmp(path + length - 7, ".extent", 7) == 0;
    bool is_writer = (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY;
    return is_extent && is_writer ? lseek(fd, 0, SEEK_CUR) : status->st_size;
}

static int sync_and_note(int fd, int (*real_sync)(int)) {
    struct stat status;
    if (!watched(fd, &status)) return real_sync(fd);

    pthread_mutex_lock(&lock);
    if (--syncs_until_kill == 0) {
        note("killed", status.st_ino, "");
        raise(SIGKILL);
    }
    require(fstat(fd, &status) == 0, "inspect a file");
    if (S_ISDIR(status.st_mode)) {
        note_listing(fd, status.st_ino);
    } else {
        note_bytes("length", status.st_ino, written_bytes(fd, &status));
    }
    pthread_mutex_unlock(&lock);

    if (has_fault("slow-syncs")) usleep(200000);
    while (has_fault("hang-syncs")) usleep(10000);
    if (has_fault("fail-syncs")) {
        errno = EIO;
        return -1;
    }
    int result = real_sync(fd);
    if (result == 0) note("synced", status.st_ino, "");
    return result;
}

int fsync(int fd) { return sync_and_note(fd, REAL(fsync)); }
int fdatasync(int fd) { return sync_and_note(fd, REAL(fdatasync)); }

/* Truncation. Bytes later written in place of synced ones must not pass for synced. */

int ftruncate64(int fd, off64_t length) {
    struct stat status;
    pthread_mutex_lock(&lock);
    if (watched(fd, &status)) note_bytes("truncate", status.st_ino, length);
    int result = REAL(ftruncate64)(fd, length);
    pthread_mutex_unlock(&lock);
    return result;
}

int ftruncate(int fd, off_t length) { return ftruncate64(fd, length); }

static int open_and_note(int at, const char *path, int flags, va_list rest) {
    bool creates = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
    mode_t mode = creates ? va_arg(rest, mode_t) : 0;
    int fd = REAL(openat64)(at, path, flags & ~O_TRUNC, mode);
    struct stat status;
    if (fd >= 0 && (flags & O_TRUNC) && fstat(fd, &status) == 0 && S_ISREG(status.st_mode)) {
        require(ftruncate64(fd, 0) == 0, "truncate a file");
    }
    return fd;
}

#define HOOK_OPEN(name, at, ...)                       \
    int name(__VA_ARGS__, int flags, ...) {            \
        va_list rest;                                  \
        va_start(rest, flags);                         \
        int fd = open_and_note(at, path, flags, rest); \
        va_end(rest);                                  \
        return fd;                                     \
    }

HOOK_OPEN(open, AT_FDCWD, const char *path)
HOOK_OPEN(open64, AT_FDCWD, const char *path)
HOOK_OPEN(openat, at, int at, const char *path)
HOOK_OPEN(openat64, at, int at, const char *path)

/* Renames and deletions. New entries need no hook: they show in the next listing. */

/* Notes the directory that holds `path`, and returns whether it is watched. */
static bool note_parent(int at, const char *path) {
    char copy[PATH_MAX];
    struct stat status;
    snprintf(copy, sizeof copy, "%s", path);
    int parent = openat(at, dirname(copy), O_PATH | O_CLOEXEC);
    if (parent < 0) return false;
    bool inside = watched(parent, &status);
    if (inside) note_listing(parent, status.st_ino);
    close(parent);
    return inside;
}

/* Gives a file a second name in the attic. A directory can have only one, so it is moved there. */
static int put_in_attic(int at, const char *path, bool directory) {
    char name[32];
    struct stat status;
    if (fstatat(at, path, &status, AT_SYMLINK_NOFOLLOW) != 0) return -1;
    snprintf(name, sizeof name, "%ju", (uintmax_t)status.st_ino);
    if (directory) return REAL(renameat)(at, path, attic, name);
    if (S_ISDIR(status.st_mode)) return -1;
    require(linkat(at, path, attic, name, 0) == 0 || errno == EEXIST, "keep a deleted file");
    return 0;
}

static bool is_empty_directory(int at, const char *path) {
    DIR *directory = fdopendir(openat(at, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    if (!directory) return false;
    int entries = 0;
    while (readdir(directory)) entries++;
    closedir(directory);
    return entries == 2;
}

int unlinkat(int at, const char *path, int flags) {
    int result;
    pthread_mutex_lock(&lock);
    bool inside = note_parent(at, path);
    if (inside && (flags & AT_REMOVEDIR) && is_empty_directory(at, path)) {
        result = put_in_attic(at, path, true);
    } else {
        if (inside) put_in_attic(at, path, false);
        result = REAL(unlinkat)(at, path, flags);
    }
    pthread_mutex_unlock(&lock);
    return result;
}

int renameat(int from_at, const char *from, int to_at, const char *to) {
    pthread_mutex_lock(&lock);
    note_parent(from_at, from);
    if (note_parent(to_at, to)) put_in_attic(to_at, to, false);
    int result = REAL(renameat)(from_at, from, to_at, to);
    pthread_mutex_unlock(&lock);
    return result;
}

int unlink(const char *path) { return unlinkat(AT_FDCWD, path, 0); }
int rmdir(const char *path) { return unlinkat(AT_FDCWD, path, AT_REMOVEDIR); }
int rename(const char *from, const char *to) { return renameat(AT_FDCWD, from, AT_FDCWD, to); }
