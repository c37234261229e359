/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_METAFILE_H
#define WEIR_METAFILE_H

#include <linux/path.h>
#include <weir/meta.h>

/*
 * A small file kept as NAME.0 and NAME.1. A save writes one and then the other, so a torn
 * write leaves one whole, and either copy alone has every save that succeeded.
 */
struct weir_metafile {
	const struct path *dir;
	const char *name;
	enum weir_meta_kind kind;
	u64 generation;
	bool shrinks; /* a save gives back the space of a copy that was much larger */
	bool unnamed; /* a copy is new, and the directory is not synced yet */
	bool accept_loss; /* a load may use a copy that could be out of date */
	bool copied; /* the load found that another program had put the file here */
};

/* A metadata file's contents, while they are built or parsed. Start with zeros. */
struct weir_metabuf {
	void *data;
	size_t length;
	size_t capacity;
};

/* Adds a section and returns its zeroed body, valid until the next; NULL if memory is short. */
void *weir_metabuf_add(struct weir_metabuf *buf, enum weir_section_type type, size_t length);
int weir_metabuf_add_group(struct weir_metabuf *buf, enum weir_section_type type, u32 uid,
			   const char *name, enum weir_sharing sharing);
void weir_metabuf_free(struct weir_metabuf *buf);

/*
 * -ENOENT if neither copy was ever completed, -EBADMSG if what is there is damaged. If the
 * copies differ, the one that counts is written over the other.
 */
int weir_metafile_load(struct weir_metafile *metafile, struct weir_metabuf *buf,
		       struct weir_span *payload);
/* One copy's bytes, unchecked. */
int weir_metafile_read_copy(const struct weir_metafile *metafile, int copy,
			    struct weir_metabuf *buf);
/* Describe a failure to load, in words that follow a plural such as "its settings". */
const char *weir_metafile_strerror(int err);
/* Durable on return. Both copies are written, so that later damage to one loses nothing. */
int weir_metafile_save(struct weir_metafile *metafile, struct weir_metabuf *buf);
int weir_metafile_remove(struct weir_metafile *metafile);
/* Give up what could not be loaded. The next load gives -ENOENT. */
int weir_metafile_set_aside(struct weir_metafile *metafile);

/* Is this failure to load one that only accepting the loss gets past? */
static inline bool weir_metafile_is_lost(int err)
{
	return err == -EIO || err == -EBADMSG;
}

#endif /* WEIR_METAFILE_H */
