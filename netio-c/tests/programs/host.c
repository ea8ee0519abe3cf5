// A host with default SIGPIPE, a SIGTERM handler and a 1 kHz timer signal loses its peer, and is
// none the worse. Usage: host thread|caller URL PID, where PID is the receiver at URL.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include "expect.h"

// Well under the time between heartbeats, each of which ends a poll.
#define WAIT (100 * NETIO_MILLISECOND)

static volatile sig_atomic_t ticks, terminated, elsewhere;
static pthread_t main_thread;
static netio_reactor *reactor;
static bool own_thread;

static void on_signal(int signal) {
    if (!pthread_equal(pthread_self(), main_thread)) elsewhere = 1;
    if (signal == SIGTERM) terminated = 1;
    else ticks++;
}

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * NETIO_SECOND + time.tv_nsec;
}

static void read_actions(void (*actions[32])(int)) {
    for (int signal = 1; signal < 32; signal++) {
        struct sigaction action;
        EXPECT(sigaction(signal, NULL, &action) == 0);
        actions[signal] = action.sa_handler;
    }
}

static netio_status send_one(netio_sender *sender) {
    static const char data[3000];
    if (own_thread) return netio_send(sender, 1, 0, data, sizeof data, PATIENCE);
    for (;;) {
        netio_status status = netio_try_send(sender, 1, 0, data, sizeof data);
        if (status != NETIO_FULL && status != NETIO_NOT_CONNECTED) return status;
        OK(netio_reactor_poll(reactor, PATIENCE, NULL));
    }
}

static void pass_time(void) {
    if (own_thread) pause();
    else OK(netio_reactor_poll(reactor, NETIO_MILLISECOND, NULL));
}

// A wait that each signal cut short would end early, and one that each restarted would never end.
static void a_timeout_keeps_its_length(netio_inbox *silent) {
    for (bool worked = true; worked;) {
        const uint64_t start = now();
        const int ticks_before = ticks;
        netio_event *event;
        worked = false;
        if (own_thread) GIVES(NETIO_TIMED_OUT, netio_inbox_recv(silent, WAIT, &event));
        else OK(netio_reactor_poll(reactor, WAIT, &worked));
        EXPECT(worked || (now() - start >= WAIT && ticks > ticks_before));
    }
}

int main(int argc, char **argv) {
    EXPECT(argc == 4 && atoi(argv[3]) > 1);
    own_thread = strcmp(argv[1], "thread") == 0;
    main_thread = pthread_self();
    const struct sigaction interrupting = {.sa_handler = on_signal};
    const struct itimerval each_millisecond = {{0, 1000}, {0, 1000}};
    void (*before[32])(int) = {0}, (*after[32])(int) = {0};
    EXPECT(signal(SIGPIPE, SIG_DFL) != SIG_ERR);
    EXPECT(sigaction(SIGTERM, &interrupting, NULL) == 0);
    EXPECT(sigaction(SIGALRM, &interrupting, NULL) == 0);
    EXPECT(setitimer(ITIMER_REAL, &each_millisecond, NULL) == 0);
    read_actions(before);

    netio_config *config = test_config();
    netio_inbox *silent;
    netio_sender *sender;
    const netio_peer *peer;
    OK(netio_config_set(config, "peer_timeout", "5s"));
    OK((own_thread ? netio_reactor_start : netio_reactor_new)(config, &reactor));
    OK(netio_inbox_new(reactor, &silent));
    OK(netio_sender_open(reactor, argv[2], &sender));
    OK(netio_sender_peer(sender, &peer));
    a_timeout_keeps_its_length(silent);

    netio_peer_counters counters = {0};
    for (int sent = 0; sent < 2000; sent++) OK(send_one(sender));
    for (; counters.delivered < 2000; pass_time()) {
        OK(netio_peer_status(peer));
        OK(netio_peer_get_counters(peer, &counters, sizeof counters));
    }
    EXPECT(counters.resumes == 0);
    a_timeout_keeps_its_length(silent);

    // netio's thread must not take the signal, even while this one blocks it.
    sigset_t term, mask;
    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    EXPECT(pthread_sigmask(SIG_BLOCK, &term, &mask) == 0 && !sigismember(&mask, SIGTERM));
    EXPECT(kill(getpid(), SIGTERM) == 0);
    a_timeout_keeps_its_length(silent);
    EXPECT(!terminated);
    EXPECT(pthread_sigmask(SIG_SETMASK, &mask, NULL) == 0);
    EXPECT(terminated && !elsewhere);

    // Nothing reads the socket meanwhile, so the next sends meet a connection that is dead.
    EXPECT(kill(atoi(argv[3]), SIGKILL) == 0);
    for (const uint64_t start = now(); now() - start < WAIT;) pause();
    uint64_t accepted = 2000;
    netio_status status;
    while ((status = send_one(sender)) == NETIO_OK) accepted++;
    EXPECT(status == NETIO_PEER_LOST || status == NETIO_CLOSED);
    FAILS(NETIO_PEER_LOST, argv[2], netio_peer_status(peer));
    netio_totals totals;
    OK(netio_peer_get_totals(peer, &totals, sizeof totals));
    EXPECT(totals.accepted == accepted && totals.delivered == 2000);
    EXPECT(totals.unconfirmed == accepted - 2000);

    read_actions(after);
    EXPECT(memcmp(before, after, sizeof before) == 0);
    OK(netio_sender_free(sender));
    OK(netio_inbox_free(silent));
    OK(netio_reactor_free(reactor));
    OK(netio_config_free(config));
}
