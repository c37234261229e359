// SPDX-License-Identifier: GPL-2.0
/* Drawing on the terminal's alternate screen, and restoring it however the program ends. */
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <wchar.h>

#include "../../common/signals.h"
#include "../../common/system.h"
#include "screen.h"

/* The alternate screen, with no cursor and no wrapping; and back. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[m\033[?7h\033[?25h\033[?1049l"

static volatile sig_atomic_t is_open, is_entered, needs_redraw;
static struct termios usual;
static bool has_keyboard;

/* These two run in signal handlers as well. */
static void enter(void)
{
	struct termios keys = usual;

	keys.c_lflag &= ~(ICANON | ECHO);
	keys.c_cc[VMIN] = 1;
	keys.c_cc[VTIME] = 0;
	/* In the background this stops us, until the terminal is ours. */
	if (has_keyboard)
		tcsetattr(STDIN_FILENO, TCSANOW, &keys);
	is_entered = true;
	needs_redraw = write(STDOUT_FILENO, ENTER, strlen(ENTER)) > 0;
}

static void leave(void)
{
	if (!is_entered)
		return;
	is_entered = false;
	if (has_keyboard)
		tcsetattr(STDIN_FILENO, TCSANOW, &usual);
	needs_redraw = write(STDOUT_FILENO, LEAVE, strlen(LEAVE)) < 0;
}

static void on_resize(int number)
{
	(void)number;
	needs_redraw = true;
}

/* Restore the terminal and take the signal's default action. Only SIGTSTP returns from that. */
static void on_signal(int number)
{
	const struct sigaction plain = { .sa_handler = SIG_DFL };
	struct sigaction ours;
	int saved = errno;

	leave();
	sigaction(number, &plain, &ours);
	raise(number);
	sigaction(number, &ours, NULL);
	if (is_open)
		enter();
	errno = saved;
}

bool screen_open(void)
{
	static const int numbers[] = { SIGTSTP, SIGQUIT, SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU,
				       SIGABRT, SIGSEGV, SIGBUS,  SIGFPE,  SIGILL };
	const struct sigaction action = { .sa_handler = on_signal,
					  .sa_flags = SA_NODEFER | SA_RESTART };

	if (!isatty(STDOUT_FILENO) || !strcmp(getenv("TERM") ?: "dumb", "dumb"))
		return false;
	has_keyboard = !tcgetattr(STDIN_FILENO, &usual);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		sigaction(numbers[i], &action, NULL);
	signal(SIGWINCH, on_resize);
	atexit(screen_close);
	is_open = true;
	enter();
	return true;
}

void screen_close(void)
{
	fflush(stdout);
	is_open = false;
	leave();
}

struct screen_size screen_size(void)
{
	struct winsize size = { 0 };

	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	return (struct screen_size){ size.ws_row ?: 24, size.ws_col ?: 80 };
}

/* What the locale cannot show becomes a question mark. */
static void draw_line(const char *line, const char *end, unsigned int columns)
{
	while (line < end) {
		mbstate_t state = { 0 };
		wchar_t character;
		size_t length = mbrtowc(&character, line, end - line, &state);
		int width = length <= (size_t)(end - line) ? wcwidth(character) : -1;

		if (abs(width) > (int)columns)
			return;
		fwrite(width < 0 ? "?" : line, 1, width < 0 ? 1 : length, stdout);
		line += width < 0 ? 1 : length;
		columns -= abs(width);
	}
}

void screen_draw(const char *text)
{
	struct screen_size size;

	needs_redraw = false;
	size = screen_size();
	for (unsigned int row = 1; row <= size.rows; row++) {
		const char *end = strchrnul(text, '\n');
		bool bold = *text == '\b';

		printf("\033[%uH\033[K%s", row, bold ? "\033[1m" : "");
		draw_line(text + bold, end, size.columns);
		fputs(bold ? "\033[m" : "", stdout);
		text = end + !!*end;
	}
	output_flush();
}

static bool is_told_to_quit(void)
{
	char keys[64];
	ssize_t count = read(STDIN_FILENO, keys, sizeof(keys));

	return count <= 0 || memchr(keys, 'q', count) || memchr(keys, 'Q', count);
}

enum screen_event screen_wait(int64_t deadline)
{
	/* Standard output is watched for its reader's leaving, which needs no event bit. */
	struct pollfd watched[] = {
		{ .fd = is_open && has_keyboard ? STDIN_FILENO : -1, .events = POLLIN },
		{ .fd = STDOUT_FILENO },
	};
	sigset_t all, before;

	sigfillset(&all);
	do {
		int64_t left = deadline - steady_time();
		struct timespec timeout = { 0 };

		if (left > 0)
			timeout = (struct timespec){ left / NS_PER_SECOND, left % NS_PER_SECOND };
		watched[0].revents = 0;
		/* A signal between the check and the sleep would otherwise be slept through. */
		sigprocmask(SIG_BLOCK, &all, &before);
		if (!stop_signal() && !needs_redraw)
			ppoll(watched, ARRAY_SIZE(watched), &timeout, &before);
		sigprocmask(SIG_SETMASK, &before, NULL);
		if (stop_signal() || watched[1].revents ||
		    (watched[0].revents && is_told_to_quit()))
			return SCREEN_QUIT;
		if (needs_redraw)
			return SCREEN_REDRAW;
	} while (steady_time() < deadline);
	return SCREEN_DUE;
}
