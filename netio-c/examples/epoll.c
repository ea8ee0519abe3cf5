// Drives the reactor from a plain epoll loop, which also watches for SIGINT and SIGTERM, and writes
// one sender's messages to standard output. netio starts no thread.
// Usage: epoll URL [SETTING VALUE]...
#define _GNU_SOURCE
#include <errno.h>
#include <inttypes.h>
#include <netio.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <unistd.h>

struct run {
    bool over, failed;
};

static void check(netio_status status) {
    if (status == NETIO_OK) return;
    fprintf(stderr, "epoll: %s\n", netio_last_error());
    exit(1);
}

static int check_system(int result, const char *call) {
    if (result >= 0) return result;
    perror(call);
    exit(1);
}

static void on_event(void *user, const netio_event *event) {
    struct run *run = user;
    switch (event->kind) {
    case NETIO_EVENT_PAGE:
        // Output that can block for long belongs on another thread: see netio_event_keep.
        for (size_t i = 0; i < event->message_count; i++)
            fwrite(event->messages[i].data, 1, event->messages[i].size, stdout);
        break;
    case NETIO_EVENT_CLOSED:
        fprintf(stderr, "%" PRIu64 " messages received\n", event->totals->received);
        run->over = true;
        break;
    case NETIO_EVENT_LOST:
        fprintf(stderr, "epoll: %s\n", event->error_message);
        run->over = run->failed = true;
        break;
    default:
        break;
    }
}

static void watch(int loop, int fd) {
    struct epoll_event interest = {.events = EPOLLIN, .data.fd = fd};
    check_system(epoll_ctl(loop, EPOLL_CTL_ADD, fd, &interest), "epoll_ctl");
}

int main(int argc, char **argv) {
    if (argc % 2) return fputs("usage: epoll URL [SETTING VALUE]...\n", stderr), 2;

    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    check_system(sigprocmask(SIG_BLOCK, &signals, NULL), "sigprocmask");
    int signal_fd = check_system(signalfd(-1, &signals, SFD_CLOEXEC), "signalfd");

    struct run run = {0};
    netio_handler handler = {.on_event = on_event, .user = &run};
    netio_config *config;
    netio_reactor *reactor;
    netio_listener *listener;
    char *address;
    int netio_fd;
    check(netio_config_new(&config));
    for (int i = 2; i < argc; i += 2) check(netio_config_set(config, argv[i], argv[i + 1]));
    check(netio_reactor_new(config, &reactor));
    netio_config_free(config);
    check(netio_reactor_fd(reactor, &netio_fd));
    check(netio_listen(reactor, argv[1], &handler, &listener));
    check(netio_listener_address(listener, &address));
    fprintf(stderr, "listening on %s\n", address);
    netio_string_free(address);

    int loop = check_system(epoll_create1(EPOLL_CLOEXEC), "epoll_create1");
    watch(loop, netio_fd);
    watch(loop, signal_fd);
    while (!run.over) {
        struct epoll_event ready[2];
        int count = epoll_wait(loop, ready, 2, -1);
        if (count < 0 && errno == EINTR) continue;
        for (int i = 0; i < check_system(count, "epoll_wait"); i++) {
            if (ready[i].data.fd == netio_fd) check(netio_reactor_drive(reactor));
            if (ready[i].data.fd == signal_fd) run.over = true;
        }
    }

    close(loop);
    close(signal_fd);
    netio_listener_free(listener);
    netio_reactor_free(reactor);  // Drains what is still open, and runs the last callbacks.
    if (fflush(stdout) || ferror(stdout)) return fputs("epoll: cannot write\n", stderr), 1;
    return run.failed;
}
