// SPDX-License-Identifier: GPL-2.0
/* Metadata that changes atomically, in place, so that it needs no rename and no free space. */

#include <linux/mm.h>
#include <linux/slab.h>

#include "base/dir.h"
#include "base/metafile.h"

void *weir_metabuf_add(struct weir_metabuf *buf, enum weir_section_type type, size_t length)
{
	size_t at = buf->length ?: sizeof(struct weir_meta_header);
	size_t end = at + sizeof(struct weir_section) + weir_pad(length);
	struct weir_section *section;

	if (end > WEIR_META_MAX)
		return NULL;
	if (end > buf->capacity) {
		void *data = kvzalloc(2 * end, GFP_KERNEL);

		if (!data)
			return NULL;
		if (buf->data)
			memcpy(data, buf->data, buf->length);
		kvfree(buf->data);
		buf->data = data;
		buf->capacity = 2 * end;
	}
	section = buf->data + at;
	section->type = cpu_to_le32(type);
	section->length = cpu_to_le32(weir_pad(length));
	buf->length = end;
	return section + 1;
}

int weir_metabuf_add_group(struct weir_metabuf *buf, enum weir_section_type type, u32 uid,
			   const char *name, enum weir_sharing sharing)
{
	struct weir_disk_group *disk = weir_metabuf_add(buf, type, sizeof(*disk));

	if (!disk)
		return -ENOMEM;
	disk->uid = cpu_to_le32(uid);
	disk->sharing = cpu_to_le32(sharing);
	strscpy(disk->name, name, sizeof(disk->name));
	return 0;
}

void weir_metabuf_free(struct weir_metabuf *buf)
{
	kvfree(buf->data);
	*buf = (struct weir_metabuf){};
}

static void copy_name(const struct weir_metafile *metafile, u64 generation, char *name)
{
	snprintf(name, WEIR_FILE_NAME_SIZE, "%s.%u", metafile->name, (u32)generation & 1);
}

struct copy {
	struct weir_metabuf buf;
	struct weir_span payload;
	bool copied;
	int err;
};

/* A write sets mtime and ctime alike. cp -a, tar and rsync put back only mtime, so they differ. */
static bool was_copied(struct file *file)
{
	struct kstat stat;

	return !vfs_getattr(&file->f_path, &stat, STATX_MTIME | STATX_CTIME,
			    AT_STATX_SYNC_AS_STAT) &&
	       !timespec64_equal(&stat.mtime, &stat.ctime);
}

static int read_copy(const struct weir_metafile *metafile, int number, struct copy *copy)
{
	char name[WEIR_FILE_NAME_SIZE];
	struct file *file;
	void *data;

	copy_name(metafile, number, name);
	file = weir_file_open(metafile->dir, name, false);
	if (IS_ERR(file))
		return PTR_ERR(file);
	copy->copied = was_copied(file);
	weir_file_drop_cache(file);
	data = weir_file_slurp(file, WEIR_META_MAX, &copy->buf.length);
	weir_file_close(file);
	if (IS_ERR(data))
		return PTR_ERR(data);
	copy->buf.data = data;
	return 0;
}

int weir_metafile_read_copy(const struct weir_metafile *metafile, int number,
			    struct weir_metabuf *buf)
{
	struct copy copy = {};
	int err = read_copy(metafile, number, &copy);

	*buf = copy.buf;
	return err;
}

static void load_copy(const struct weir_metafile *metafile, int number, struct copy *copy)
{
	copy->err = read_copy(metafile, number, copy);
	if (!copy->err)
		copy->err = weir_meta_parse(copy->buf.data, copy->buf.length, metafile->kind,
					    &copy->payload);
}

static u64 generation_of(const struct copy *copy)
{
	const struct weir_meta_header *header = copy->buf.data;

	return le64_to_cpu(header->generation);
}

/* Format 1 wrote a group's copies in turn, so one of those says nothing of the other. */
static bool stands_alone(const struct weir_metafile *metafile, const struct copy *copy)
{
	const struct weir_meta_header *header = copy->buf.data;

	return metafile->kind != WEIR_META_GROUP || le16_to_cpu(header->version) > 1;
}

/* Can @best be used, given what became of the other copy? */
static int choose(const struct weir_metafile *metafile, const struct copy *copies, int best)
{
	int err = copies[best].err, other = copies[!best].err;

	/* Copy 1 is made first, and copy 0 only once that is whole. */
	if (copies[0].err == -ENOENT && copies[1].err == -EBADMSG)
		return -ENOENT;
	if (other == -EPROTONOSUPPORT || other == -ENOMEM)
		return other;
	if (!other || other == -ENOENT)
		return err;
	if (err)
		return err == -ENOENT || err == -EBADMSG ? other : err;
	return other == -EBADMSG || metafile->accept_loss || stands_alone(metafile, &copies[best]) ?
		       0 :
		       other;
}

static bool is_unreadable(struct file *file)
{
	size_t size;
	void *data = weir_file_slurp(file, WEIR_META_MAX, &size);

	if (!IS_ERR(data))
		kvfree(data);
	return data == ERR_PTR(-EIO);
}

static int save_copy(struct weir_metafile *metafile, struct weir_metabuf *buf)
{
	char name[WEIR_FILE_NAME_SIZE];
	struct file *file;
	int err;

	weir_meta_finish(buf->data, metafile->kind, buf->length - sizeof(struct weir_meta_header),
			 metafile->generation + 1);
	copy_name(metafile, metafile->generation + 1, name);
	file = weir_file_open(metafile->dir, name, true);
	if (IS_ERR(file))
		return PTR_ERR(file);
	metafile->unnamed |= !i_size_read(file_inode(file));
	err = weir_file_save(file, buf->data, buf->length);
	/* A write to part of a block reads the block first, so a bad one would never heal. */
	if (err && is_unreadable(file)) {
		metafile->unnamed = true;
		err = weir_file_replace(metafile->dir, &file) ?:
			      weir_file_save(file, buf->data, buf->length);
	}
	/* What is cut is no longer in use, so a failure or a power cut here does no harm. */
	if (!err && metafile->shrinks &&
	    i_size_read(file_inode(file)) > 4 * PAGE_ALIGN(buf->length))
		vfs_truncate(&file->f_path, 2 * PAGE_ALIGN(buf->length));
	weir_file_close(file);
	if (!err && metafile->unnamed)
		err = weir_dir_sync(metafile->dir);
	/* After a failure, the copy that is still good stays untouched. */
	if (err)
		return err;
	metafile->generation++;
	metafile->unnamed = false;
	return 0;
}

/*
 * The loaded copy is acted on, so it must survive damage too: write it over the other one. If the
 * store takes no write now, the next save does the same.
 */
static void repair_other_copy(struct weir_metafile *metafile, struct copy *best,
			      const struct copy *other)
{
	if (other->err)
		pr_warn("%pd/%s: one copy is bad (%d), and is made anew from the other\n",
			metafile->dir->dentry, metafile->name, other->err);
	best->buf.length = sizeof(struct weir_meta_header) + best->payload.left;
	if (!stands_alone(metafile, best))
		weir_metafile_save(metafile, &best->buf);
	else if (other->err || !stands_alone(metafile, other) ||
		 other->payload.left != best->payload.left ||
		 memcmp(other->payload.at, best->payload.at, best->payload.left))
		save_copy(metafile, &best->buf);
}

int weir_metafile_load(struct weir_metafile *metafile, struct weir_metabuf *buf,
		       struct weir_span *payload)
{
	struct copy copies[2] = {};
	int best, err;

	for (int number = 0; number < 2; number++)
		load_copy(metafile, number, &copies[number]);
	best = copies[0].err ||
	       (!copies[1].err && generation_of(&copies[1]) > generation_of(&copies[0]));
	err = choose(metafile, copies, best);
	if (!err) {
		/* The next write must go to the other copy, whatever the number says. */
		metafile->generation = generation_of(&copies[best]);
		metafile->generation += (metafile->generation & 1) != best;
		metafile->copied = copies[best].copied;
		repair_other_copy(metafile, &copies[best], &copies[!best]);
		*payload = copies[best].payload;
	}
	weir_metabuf_free(&copies[!best].buf);
	*buf = copies[best].buf;
	if (err)
		weir_metabuf_free(buf);
	return err;
}

const char *weir_metafile_strerror(int err)
{
	switch (err) {
	case -ENOENT:
		return "are missing";
	case -EBADMSG:
		return "are damaged in both copies";
	case -EPROTONOSUPPORT:
		return "were written by a later version of weir";
	default:
		return "cannot be read";
	}
}

int weir_metafile_save(struct weir_metafile *metafile, struct weir_metabuf *buf)
{
	return save_copy(metafile, buf) ?: save_copy(metafile, buf);
}

static int each_copy(struct weir_metafile *metafile,
		     int (*act)(const struct path *dir, const char *name))
{
	char name[WEIR_FILE_NAME_SIZE];
	int err = 0;

	/* The older copy first, so that it cannot come back into force. */
	for (int newer = 0; newer < 2 && !err; newer++) {
		copy_name(metafile, metafile->generation + 1 + newer, name);
		err = act(metafile->dir, name);
	}
	return err;
}

int weir_metafile_remove(struct weir_metafile *metafile)
{
	return each_copy(metafile, weir_dir_remove);
}

int weir_metafile_set_aside(struct weir_metafile *metafile)
{
	pr_err("%pd/%s is given up for lost\n", metafile->dir->dentry, metafile->name);
	return each_copy(metafile, weir_dir_set_aside) ?: weir_dir_sync(metafile->dir);
}
