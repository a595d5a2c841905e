// SPDX-License-Identifier: GPL-2.0
/*
 * The debugfs files through which user space drives a port made of RAM:
 *
 *	exec 3<>/sys/kernel/debug/hfi1_ram_port/replay
 *	cat requests >&3
 *	cat <&3 >replies
 */

#include <linux/debugfs.h>

#include "port.h"

static const struct hfi1_ram_command *const commands[] = {
	&hfi1_ram_replay,
	&hfi1_ram_ecn_bench,
	&hfi1_ram_cca,
	&hfi1_ram_cca_bench,
	&hfi1_ram_qos,
};

/* An open file. */
struct session {
	const struct hfi1_ram_command *command;
	struct hfi1_ram_port *port;
	struct mutex lock; /* protects the port, and all below */
	void *replies;
	size_t capacity;
	size_t replied;
	loff_t read;
	size_t received;
	u8 request[] __aligned(8);
};

static int serve(struct session *s)
{
	size_t size = s->command->reply_size;
	int ret;

	if (s->replied + size > s->capacity) {
		size_t capacity = 2 * s->capacity + size;
		void *replies;

		replies = kvrealloc(s->replies, capacity,
				    GFP_KERNEL | __GFP_NOWARN);
		if (!replies)
			return -ENOMEM;
		s->replies = replies;
		s->capacity = capacity;
	}

	memset(s->replies + s->replied, 0, size);
	ret = s->command->run(s->port, s->request, s->replies + s->replied);
	if (!ret)
		s->replied += size;
	return ret;
}

static ssize_t session_write(struct file *file, const char __user *buf,
			     size_t count, loff_t *pos)
{
	struct session *s = file->private_data;
	size_t size = s->command->request_size;
	size_t done = 0;

	guard(mutex)(&s->lock);
	while (done < count) {
		size_t part = min(count - done, size - s->received);
		int ret;

		if (copy_from_user(s->request + s->received, buf + done, part))
			return -EFAULT;
		done += part;
		s->received += part;
		if (s->received < size)
			break;

		s->received = 0;
		ret = serve(s);
		if (ret)
			return ret;
	}
	return done;
}

static ssize_t session_read(struct file *file, char __user *buf, size_t count,
			    loff_t *pos)
{
	struct session *s = file->private_data;

	guard(mutex)(&s->lock);
	/* A request that was cut short must not go unnoticed. */
	if (s->received)
		return -EINVAL;
	return simple_read_from_buffer(buf, count, &s->read, s->replies,
				       s->replied);
}

static int session_open(struct inode *inode, struct file *file)
{
	const struct hfi1_ram_command *command = debugfs_get_aux(file);
	struct session *s;

	s = kvzalloc_flex(*s, request, command->request_size);
	if (!s)
		return -ENOMEM;
	s->port = hfi1_ram_port_create();
	if (!s->port) {
		kvfree(s);
		return -ENOMEM;
	}
	s->command = command;
	mutex_init(&s->lock);
	file->private_data = s;
	return stream_open(inode, file);
}

static int session_release(struct inode *inode, struct file *file)
{
	struct session *s = file->private_data;

	hfi1_ram_port_destroy(s->port);
	kvfree(s->replies);
	kvfree(s);
	return 0;
}

static const struct file_operations session_fops = {
	.owner = THIS_MODULE,
	.open = session_open,
	.write = session_write,
	.read = session_read,
	.release = session_release,
};

static struct dentry *directory;

void hfi1_ram_port_init(void)
{
	int i;

	directory = debugfs_create_dir("hfi1_ram_port", NULL);
	for (i = 0; i < ARRAY_SIZE(commands); i++)
		debugfs_create_file_aux(commands[i]->name, 0600, directory,
					NULL, commands[i], &session_fops);
}

void hfi1_ram_port_exit(void)
{
	debugfs_remove(directory);
}
