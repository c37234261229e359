/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Compression from one flat buffer to another. Before acomp took those, it ran
 * under a spinlock and stopped at 128 KiB, so there the old interface serves.
 */
#ifndef WEIR_COMPAT_ACOMP_H
#define WEIR_COMPAT_ACOMP_H

#ifdef HAVE_ACOMP_VIRT
#include <crypto/acompress.h>

static inline int acomp_flat(struct crypto_acomp *tfm, bool compress, const void *from,
			     unsigned int length, void *to, unsigned int *room)
{
	struct acomp_req *request = acomp_request_alloc(tfm);
	DECLARE_CRYPTO_WAIT(wait);
	int err;

	if (!request)
		return -ENOMEM;
	acomp_request_set_callback(request, CRYPTO_TFM_REQ_MAY_SLEEP | CRYPTO_TFM_REQ_MAY_BACKLOG,
				   crypto_req_done, &wait);
	acomp_request_set_src_nondma(request, from, length);
	acomp_request_set_dst_nondma(request, to, *room);
	err = compress ? crypto_acomp_compress(request) : crypto_acomp_decompress(request);
	err = crypto_wait_req(err, &wait);
	*room = request->dlen;
	acomp_request_free(request);
	return err;
}
#else
#include <linux/crypto.h>

#define crypto_acomp crypto_comp
#define crypto_alloc_acomp crypto_alloc_comp
#define crypto_free_acomp crypto_free_comp

static inline int acomp_flat(struct crypto_comp *tfm, bool compress, const void *from,
			     unsigned int length, void *to, unsigned int *room)
{
	if (compress)
		return crypto_comp_compress(tfm, from, length, to, room);
	return crypto_comp_decompress(tfm, from, length, to, room);
}
#endif

#endif /* WEIR_COMPAT_ACOMP_H */
