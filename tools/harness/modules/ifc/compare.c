// SPDX-License-Identifier: GPL-2.0
/* Every member of mlx5_ifc.h through the C macros, compared with members.rs. */

#include <linux/mlx5/driver.h>
#include <linux/module.h>
#include <linux/prandom.h>

/* One access: it says where the member is, and exchanges its value for @value. */
struct probe {
	size_t offset;
	size_t bits;
	size_t layout_bits;
	u64 value;
	bool refused;
	u32 words[8192];
};

struct member {
	const char *name;
	size_t offset;
	size_t bits;
	size_t layout_bits;
	/* 0 and NULL where the C has no macro that writes the member */
	int value_bits;
	u64 (*exchange)(u32 *words, u64 value);
};

/* Defines c_members, an array of struct member. */
#include "members_generated.h"

extern void (*const rust_members[ARRAY_SIZE(c_members)])(struct probe *probe);

static struct probe c, rust;

/* Both write @value over dwords of @fill. What is too wide, Rust must refuse. */
static bool agree(int n, u32 fill, u64 value)
{
	const struct member *member = &c_members[n];
	bool fits = fls64(value) <= member->value_bits;
	/* Some more, for the elements of a flexible array. */
	size_t dwords = member->layout_bits / 32 + 8;

	memset32(c.words, fill, dwords);
	memset32(rust.words, fill, dwords);
	rust.value = value;
	rust.refused = false;
	rust_members[n](&rust);

	if (rust.offset != member->offset || rust.bits != member->bits ||
	    rust.layout_bits != member->layout_bits)
		return false;
	if (!member->exchange)
		return true;
	if (fits && rust.value != member->exchange(c.words, value))
		return false;
	return rust.refused != fits && !memcmp(c.words, rust.words, 4 * dwords);
}

static int __init ifc_check_init(void)
{
	struct rnd_state rng;
	int n, failed = 0;

	prandom_seed_state(&rng, 1);
	for (n = 0; n < ARRAY_SIZE(c_members); n++) {
		int bits = c_members[n].value_bits;
		u64 max = bits ? U64_MAX >> (64 - bits) : 0;
		u64 any;

		prandom_bytes_state(&rng, &any, sizeof(any));
		if (agree(n, 0, max) && agree(n, U32_MAX, 0) && agree(n, 0, max + 1) &&
		    agree(n, prandom_u32_state(&rng), any & max))
			continue;
		if (failed++ < 10)
			pr_err("ifc_check: %s differs\n", c_members[n].name);
	}
	pr_info("ifc_check: %d members agree, %d differ\n", n - failed, failed);
	return 0;
}

static void __exit ifc_check_exit(void)
{
}

module_init(ifc_check_init);
module_exit(ifc_check_exit);
MODULE_DESCRIPTION("Compares mlx5_ib's Rust layout accessors with the C macros");
MODULE_LICENSE("GPL");
