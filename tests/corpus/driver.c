/* Makes one call of the corpus several times, with each buffer between two unreadable pages.
 *
 * stdin holds a request, then each buffer's header and bytes, then placements until it ends.
 * For each placement, stdout gets what the call left in its output, which is the first buffer.
 */
#define _DEFAULT_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __wasm__ /* which protects no pages, so that only the canaries keep watch */
enum { PROT_READ, PROT_WRITE, GUARD_PAGES = 0 };
#define MAP_FAILED NULL
#define mmap(address, size, ...) aligned_alloc(4096, size)
#define mprotect(start, size, access) ((void)(start), (void)(access), 0)
#define setrlimit(...) ((void)0)
#else
#include <sys/mman.h>
#include <sys/resource.h>
enum { GUARD_PAGES = 256 };
#endif

#ifdef SANITIZED
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)0)
#endif

enum { MOST_BUFFERS = 16, MOST_GAP = 64, CANARY = 0xa5 };

typedef struct { int64_t call, buffers; } Request;
typedef struct { int64_t size, origin, alignment; } Header;
typedef struct { int64_t is_at_end, gap, part, parts; } Placement;

typedef struct {
    Header header;
    unsigned char *contents, *room, *start;
    size_t room_size;
} Buffer;

void make_call(int64_t call, void **buffers, int64_t part, int64_t parts);

static void require(int holds, const char *problem)
{
    if (!holds) {
        fprintf(stderr, "%s\n", problem);
        exit(1);
    }
}

static int receive(void *into, size_t size)
{
    return fread(into, 1, size, stdin) == size;
}

static Buffer received_buffer(void)
{
    Buffer buffer = {0};
    require(receive(&buffer.header, sizeof buffer.header), "no header");
    const size_t size = buffer.header.size, page = sysconf(_SC_PAGESIZE), guard = GUARD_PAGES * page;
    buffer.contents = malloc(size + 1);
    require(buffer.contents && receive(buffer.contents, size), "no contents");

    buffer.room_size = (size + MOST_GAP + page - 1) / page * page;
    unsigned char *pages =
        mmap(NULL, buffer.room_size + 2 * guard, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(pages != MAP_FAILED, "mmap failed");
    buffer.room = pages + guard;
    return buffer;
}

static void allow(const Buffer *buffer, int access)
{
    require(mprotect(buffer->room, buffer->room_size, access) == 0, "mprotect failed");
}

/* Gives the pointer that the kernel takes. */
static void *place(Buffer *buffer, Placement placement)
{
    const size_t size = buffer->header.size, slack = buffer->room_size - size;
    const size_t gap = placement.gap - placement.gap % buffer->header.alignment;
    buffer->start = buffer->room + (placement.is_at_end ? slack - gap : gap);

    allow(buffer, PROT_READ | PROT_WRITE);
    ASAN_UNPOISON_MEMORY_REGION(buffer->room, buffer->room_size);
    memset(buffer->room, CANARY, buffer->room_size);
    memcpy(buffer->start, buffer->contents, size);
    ASAN_POISON_MEMORY_REGION(buffer->room, buffer->room_size);
    ASAN_UNPOISON_MEMORY_REGION(buffer->start, size);
    return buffer->start + buffer->header.origin;
}

static void require_canaries(const unsigned char *from, const unsigned char *to)
{
    while (from < to)
        require(*from++ == CANARY, "a byte beside the output was written");
}

static void send(const Buffer *output)
{
    ASAN_UNPOISON_MEMORY_REGION(output->room, output->room_size);
    require_canaries(output->room, output->start);
    require_canaries(output->start + output->header.size, output->room + output->room_size);
    fwrite(output->start, 1, output->header.size, stdout);
}

int main(void)
{
    static Buffer buffers[MOST_BUFFERS];
    Request request;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}); /* some tests crash on purpose */
    require(receive(&request, sizeof request) && request.buffers <= MOST_BUFFERS, "bad request");
    for (int n = 0; n < request.buffers; n++)
        buffers[n] = received_buffer();

    for (Placement placement; receive(&placement, sizeof placement);) {
        void *pointers[MOST_BUFFERS];
        for (int n = 0; n < request.buffers; n++) {
            pointers[n] = place(&buffers[n], placement);
            if (n > 0)
                allow(&buffers[n], PROT_READ);
        }
        make_call(request.call, pointers, placement.part, placement.parts);
        send(&buffers[0]);
    }
    return 0;
}
