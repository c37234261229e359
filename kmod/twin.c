// SPDX-License-Identifier: GPL-2.0
/* Metadata that changes atomically, in place, so that it needs no rename and no free space. */

#include <linux/slab.h>

#include "dir.h"
#include "twin.h"

void *weir_image_add(struct weir_image *image, enum weir_section_type type, size_t length)
{
	size_t at = image->length ?: sizeof(struct weir_meta_header);
	size_t end = at + sizeof(struct weir_section) + weir_pad(length);
	struct weir_section *section;

	if (end > WEIR_META_MAX)
		return NULL;
	if (end > image->capacity) {
		void *data = kvzalloc(2 * end, GFP_KERNEL);

		if (!data)
			return NULL;
		if (image->data)
			memcpy(data, image->data, image->length);
		kvfree(image->data);
		image->data = data;
		image->capacity = 2 * end;
	}
	section = image->data + at;
	section->type = cpu_to_le32(type);
	section->length = cpu_to_le32(weir_pad(length));
	image->length = end;
	return section + 1;
}

int weir_image_add_group(struct weir_image *image, enum weir_section_type type, u32 uid,
			 const char *name, enum weir_sharing sharing)
{
	struct weir_disk_group *disk = weir_image_add(image, type, sizeof(*disk));

	if (!disk)
		return -ENOMEM;
	disk->uid = cpu_to_le32(uid);
	disk->sharing = cpu_to_le32(sharing);
	strscpy(disk->name, name, sizeof(disk->name));
	return 0;
}

void weir_image_free(struct weir_image *image)
{
	kvfree(image->data);
	*image = (struct weir_image){};
}

static void copy_name(const struct weir_twin *twin, u64 generation, char *name)
{
	snprintf(name, WEIR_FILE_NAME_SIZE, "%s.%u", twin->name, (u32)generation & 1);
}

static int load_copy(const struct weir_twin *twin, int copy, struct weir_image *image,
		     struct weir_span *payload)
{
	char name[WEIR_FILE_NAME_SIZE];
	struct file *file;
	void *data;

	copy_name(twin, copy, name);
	file = weir_file_open(twin->dir, name, false);
	if (IS_ERR(file))
		return PTR_ERR(file);
	weir_file_drop_cache(file);
	data = weir_file_slurp(file, WEIR_META_MAX, &image->length);
	weir_file_close(file);
	if (IS_ERR(data))
		return PTR_ERR(data);
	image->data = data;
	return weir_meta_parse(data, image->length, twin->kind, payload);
}

static u64 generation_of(const struct weir_image *image)
{
	const struct weir_meta_header *header = image->data;

	return le64_to_cpu(header->generation);
}

int weir_twin_load(struct weir_twin *twin, struct weir_image *image, struct weir_span *payload)
{
	struct weir_image images[2] = {};
	struct weir_span payloads[2];
	int errs[2], best, err;

	for (int copy = 0; copy < 2; copy++)
		errs[copy] = load_copy(twin, copy, &images[copy], &payloads[copy]);
	best = errs[0] || (!errs[1] && generation_of(&images[1]) > generation_of(&images[0]));
	err = errs[best];
	/* Copy 1 is made first, and copy 0 only once that is whole. */
	if (errs[0] == -ENOENT && errs[1] == -EBADMSG)
		err = -ENOENT;
	else if (errs[0] && (errs[1] == -ENOENT || errs[1] == -EBADMSG))
		err = errs[0];
	/* The other copy may be the newer one, so only damage lets us do without it. */
	if (errs[!best] == -EPROTONOSUPPORT || errs[!best] == -ENOMEM)
		err = errs[!best];

	weir_image_free(&images[!best]);
	*image = images[best];
	if (err) {
		weir_image_free(image);
		return err;
	}
	/* The next write must go to the other copy, whatever the number says. */
	twin->generation = generation_of(image);
	twin->generation += (twin->generation & 1) != best;
	*payload = payloads[best];
	return 0;
}

const char *weir_twin_trouble(int err)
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

int weir_twin_save_once(struct weir_twin *twin, struct weir_image *image)
{
	char name[WEIR_FILE_NAME_SIZE];
	struct file *file;
	int err;

	weir_meta_finish(image->data, twin->kind, image->length - sizeof(struct weir_meta_header),
			 twin->generation + 1);
	copy_name(twin, twin->generation + 1, name);
	file = weir_file_open(twin->dir, name, true);
	if (IS_ERR(file))
		return PTR_ERR(file);
	twin->unnamed |= !i_size_read(file_inode(file));
	err = weir_file_save(file, image->data, image->length);
	weir_file_close(file);
	if (!err && twin->unnamed)
		err = weir_dir_sync(twin->dir);
	/* After a failure, the copy that is still good stays untouched. */
	if (err)
		return err;
	twin->generation++;
	twin->unnamed = false;
	return 0;
}

int weir_twin_save(struct weir_twin *twin, struct weir_image *image)
{
	return weir_twin_save_once(twin, image) ?: weir_twin_save_once(twin, image);
}

int weir_twin_remove(struct weir_twin *twin)
{
	char name[WEIR_FILE_NAME_SIZE];
	int err = 0;

	/* The older copy first, so that it cannot come back into force. */
	for (int newer = 0; newer < 2 && !err; newer++) {
		copy_name(twin, twin->generation + 1 + newer, name);
		err = weir_dir_remove(twin->dir, name);
	}
	return err;
}
