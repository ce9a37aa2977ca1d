// A library that allocates in every way that we hook. Each `by_*` gives touched memory.
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static void *touched(void *block, size_t size) { return memset(block, 1, size); }

static void *mapping(size_t size, int protection, int flags)
{
    return mmap(nullptr, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
}

extern "C" {

void *by_malloc(size_t size) { return touched(malloc(size), size); }
void *by_calloc(size_t size) { return touched(calloc(size / 8, 8), size); }
void *by_realloc(size_t size) { return touched(realloc(by_malloc(size / 2), size), size); }
void *by_reallocarray(size_t size) { return touched(reallocarray(nullptr, size / 8, 8), size); }
void *by_aligned_alloc(size_t size) { return touched(aligned_alloc(64, size), size); }
void *by_memalign(size_t size) { return touched(memalign(64, size), size); }
void *by_valloc(size_t size) { return touched(valloc(size), size); }
void *by_new(size_t size) { return touched(new char[size], size); }
void *by_mmap(size_t size) { return touched(mapping(size, PROT_READ | PROT_WRITE, 0), size); }

void *by_mremap(size_t size)
{
    return touched(mremap(by_mmap(size / 2), size / 2, size, MREMAP_MAYMOVE), size);
}

void *by_posix_memalign(size_t size)
{
    void *block;
    return posix_memalign(&block, 64, size) ? nullptr : touched(block, size);
}

void *by_thread(size_t size)
{
    pthread_t thread;
    void *block;
    pthread_create(&thread, nullptr, [](void *size) { return by_malloc((size_t)size); }, (void *)size);
    pthread_join(thread, &block);
    return block;
}

void to_free(void *block, size_t) { free(block); }
void to_delete(void *block, size_t) { delete[] (char *)block; }
void to_munmap(void *block, size_t size) { munmap(block, size); }

void *reserve(size_t size) { return mapping(size, PROT_NONE, 0); }
void *reserve_without_swap(size_t size) { return mapping(size, PROT_READ | PROT_WRITE, MAP_NORESERVE); }

// An allocator of its own: it reserves address space, fills it, and gives pages back.
void *fill(void *start, size_t size) { return touched(start, size); }
void give_back(void *start, size_t size) { madvise(start, size, MADV_DONTNEED); }

void fill_and_give_back(void *start, size_t size)
{
    touched(start, size);
    usleep(20000);
    give_back(start, size);
}

void fill_and_die(void *start, size_t size)
{
    for (size_t done = 0; done < size; done += 1 << 20) {
        touched((char *)start + done, 1 << 20);
        free(by_malloc(1 << 16));
        usleep(500);
    }
    raise(SIGKILL);
}

// Each of two callers is inside the library while the other's thread allocates.
void *by_thread_together(size_t size)
{
    static pthread_barrier_t barrier;
    static int is_ready = pthread_barrier_init(&barrier, nullptr, 2);
    pthread_barrier_wait(&barrier);
    void *block = by_thread(size + is_ready);
    pthread_barrier_wait(&barrier);
    return block;
}

int catches_bad_alloc(void)
{
    try {
        return by_new(~(size_t)0 >> 2) == nullptr ? -1 : 0;
    } catch (...) {
        return 1;
    }
}

void use_stack(size_t size) { touched(__builtin_alloca(size), size); }

// A list of `count` blocks.
void *chain(size_t count, size_t size)
{
    void *head = nullptr;
    while (count--) {
        void **link = (void **)by_malloc(size);
        *link = head;
        head = link;
    }
    return head;
}

void unchain(void *head)
{
    while (void *link = head) {
        head = *(void **)link;
        free(link);
    }
}

// The wait status of a child that is told to end while it still shares our memory.
int terminate_vforked_child(void)
{
    int status;
    pid_t child = vfork();
    if (child == 0)
        _exit(kill(getpid(), SIGTERM));
    waitpid(child, &status, 0);
    return status;
}

// dlsym answers RTLD_NEXT by who called it. Our own symbol must not be found.
int finds_itself_next(void) { return dlsym(RTLD_NEXT, "finds_itself_next") != nullptr; }
int finds_itself(void) { return dlsym(RTLD_DEFAULT, "finds_itself") != nullptr; }
}
