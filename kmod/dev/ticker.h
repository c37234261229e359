/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_TICKER_H
#define WEIR_TICKER_H

int weir_ticker_init(void);
void weir_ticker_exit(void);
/* The page that starts with the tick word. */
void *weir_ticker_page(void);
/* Keep the word changing for the next second. */
void weir_ticker_start(void);

#endif /* WEIR_TICKER_H */
