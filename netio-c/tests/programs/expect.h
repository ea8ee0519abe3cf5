// Checks that stop the test at the first failure.
#pragma once

#include <netio.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Long enough for valgrind on a loaded machine.
#define PATIENCE (60 * NETIO_SECOND)

#define EXPECT(condition) expect_at(condition, #condition, __FILE__, __LINE__)
#define GIVES(status, call) gives_at(status, call, #call, __FILE__, __LINE__)
#define OK(call) GIVES(NETIO_OK, call)
// The call fails so, with these words in its message.
#define FAILS(status, words, call) (GIVES(status, call), EXPECT(strstr(netio_last_error(), words)))

static inline void expect_at(bool holds, const char *text, const char *file, int line) {
    if (holds) return;
    fprintf(stderr, "%s:%d: not true: %s\nlast error: %s\n", file, line, text, netio_last_error());
    _Exit(1);
}

static inline void gives_at(netio_status expected, netio_status actual, const char *text,
                            const char *file, int line) {
    if (actual == expected) return;
    fprintf(stderr, "%s:%d: %s gave \"%s\", not \"%s\"\nlast error: %s\n", file, line, text,
            netio_status_text(actual), netio_status_text(expected), netio_last_error());
    _Exit(1);
}

// Small pages, so that little data fills a link.
static inline netio_config *test_config(void) {
    netio_config *config;
    OK(netio_config_new(&config));
    OK(netio_config_set(config, "page_size", "4 KiB"));
    OK(netio_config_set(config, "pool_size", "8M"));
    OK(netio_config_set(config, "window", "4"));
    OK(netio_config_set(config, "max_message", "100000"));
    OK(netio_config_set(config, "peer_timeout", "60s"));
    OK(netio_config_set(config, "connect_timeout", "60s"));
    OK(netio_config_set(config, "count_tags", "true"));
    OK(netio_config_set(config, "wait", "sleep"));
    return config;
}
