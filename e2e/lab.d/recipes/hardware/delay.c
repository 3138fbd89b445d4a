/* delay ONE OTHER MICROSECONDS: creates two tap devices, and forwards each frame between them after that delay.

   Like netem, it passes on whole the large frames that a network card would split. Splitting them here would cost two system calls
   for each 1,500 bytes, and the processor would then limit a gigabit link. */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

/* The most frames that are delayed at once. Further frames wait in their tap device. */
#define CAPACITY 8192
/* 64 KiB of data, and room for its headers. */
#define LARGEST_FRAME (65 << 10)
/* TUN_F_UDP_TUNNEL_GSO and TUN_F_UDP_TUNNEL_GSO_CSUM, and the size of the header that they need. They came with Linux 6.17. */
#define TUNNEL_OFFLOADS 0x180
#define TUNNEL_HEADER_SIZE 24

static struct frame {
    long long due;
    int to;
    ssize_t length;
    char *bytes;
} line[CAPACITY];

static long long microseconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

static int make_tap(const char *name)
{
    struct ifreq request = {.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR};
    const int offloads = TUN_F_CSUM | TUN_F_TSO4 | TUN_F_TSO6 | TUN_F_TSO_ECN, header_size = TUNNEL_HEADER_SIZE;
    int tap = open("/dev/net/tun", O_RDWR | O_NONBLOCK);

    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", name);
    if (tap < 0 || ioctl(tap, TUNSETIFF, &request) != 0 || ioctl(tap, TUNSETVNETHDRSZ, &header_size) != 0)
        err(1, "%s", name);
    if (ioctl(tap, TUNSETOFFLOAD, offloads | TUNNEL_OFFLOADS) != 0 && ioctl(tap, TUNSETOFFLOAD, offloads) != 0)
        err(1, "the offloads of %s", name);
    return tap;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(2, "usage: delay ONE OTHER MICROSECONDS");

    struct pollfd taps[2] = {{.fd = make_tap(argv[1]), .events = POLLIN}, {.fd = make_tap(argv[2]), .events = POLLIN}};
    const long long delay = atoll(argv[3]);
    unsigned long first = 0, end = 0;

    for (;;) {
        for (int from = 0; from < 2; from++) {
            while (end - first < CAPACITY) {
                static char received[LARGEST_FRAME];
                struct frame *next = &line[end % CAPACITY];

                next->length = read(taps[from].fd, received, sizeof received);
                if (next->length <= 0)
                    break;
                next->bytes = malloc(next->length);
                if (!next->bytes)
                    err(1, "a frame");
                memcpy(next->bytes, received, next->length);
                next->due = microseconds() + delay;
                next->to = taps[1 - from].fd;
                end++;
            }
        }
        long long rest = 1000000;
        for (; first < end; first++) {
            const struct frame *next = &line[first % CAPACITY];
            const long long early = next->due - microseconds();

            if (early > 0) {
                rest = early;
                break;
            }
            if (write(next->to, next->bytes, next->length) < 0)
                warn("a frame is lost");
            free(next->bytes);
        }
        const struct timespec wait = {.tv_sec = rest / 1000000, .tv_nsec = rest % 1000000 * 1000};
        ppoll(taps, end - first < CAPACITY ? 2 : 0, &wait, NULL);
    }
}
