// Allocates under each kind of frame that an unwinder can meet.
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <string>

void *volatile kept;

inline __attribute__((always_inline)) void grab(size_t size) { kept = malloc(size); }

namespace shop {
struct __attribute__((visibility("hidden"))) Basket {
    __attribute__((noinline)) static void fill(size_t size) { grab(size); }
};
} // namespace shop

extern "C" {

// Its stack is realigned and of a size that varies, which takes the rarer rules.
__attribute__((noinline)) void outer(int size)
{
    alignas(64) volatile char aligned[64];
    volatile char *varying = (char *)__builtin_alloca(size % 7 + 8);
    aligned[0] = varying[0] = 0;
    shop::Basket::fill(size + aligned[0]);
}

void through(void (*callback)(int), int argument) { callback(argument); }

void *in_thread(void *size)
{
    outer((int)(size_t)size);
    return nullptr;
}

void by_thread(int size)
{
    pthread_t thread;
    pthread_create(&thread, nullptr, in_thread, (void *)(size_t)size);
    pthread_join(thread, nullptr);
}

__attribute__((noinline)) void churn(int count)
{
    while (count--) {
        void *volatile block = malloc(9000);
        free(block);
    }
}

void throw_and_catch(int count)
{
    struct Churner {
        ~Churner() { churn(1); }
    };
    while (count--) {
        try {
            Churner churner;
            throw std::string(9000, 'x');
        } catch (const std::string &) {
        }
    }
}

void in_signal_handler(void)
{
    signal(SIGUSR2, [](int) { churn(5); });
    raise(SIGUSR2);
}

void on_another_stack(void)
{
    static char stack[256 * 1024];
    ucontext_t back, other;
    getcontext(&other);
    other.uc_stack = {stack, 0, sizeof stack};
    other.uc_link = &back;
    makecontext(&other, [] { churn(5); }, 0);
    swapcontext(&back, &other);
}

// Calls its second argument with its first, and leaves rubbish in the frame pointer.
void from_generated_code(void)
{
#ifdef __aarch64__
    const unsigned code[] = {0xA9BF7BFD, 0xD280011D, 0xD63F0020, 0xA8C17BFD, 0xD65F03C0};
#else
    const unsigned char code[] = {0x55, 0x48, 0x89, 0xFD, 0xFF, 0xD6, 0x5D, 0xC3};
#endif
    char *page = (char *)mmap(nullptr, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof code);
    __builtin___clear_cache(page, page + sizeof code);
    ((void (*)(int, void (*)(int)))page)(5, churn);
    munmap(page, 4096);
}

__attribute__((constructor)) static void start(void) { free(strdup(std::string(9000, 'x').c_str())); }
}
