#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Gets the host's tools, then builds and runs the harness, which does the rest.
set -eu
cd "$(dirname "$0")/.."

export XDG_CACHE_HOME=${XDG_CACHE_HOME:-~/.cache}
for dir in "$PWD" "$XDG_CACHE_HOME"; do
	if [[ $dir == *[[:space:]:]* ]]; then
		echo "The kernel's build cannot use a path with a space or a colon: $dir" >&2
		exit 1
	fi
done

packages=(bc bison ca-certificates ccache debian-archive-keyring flex gcc git kmod libc6-dev
	libelf-dev libssl-dev lz4 make perl python3 rsync xz-utils)
checkers=()
case ${1:-} in
test) checkers=(shellcheck tshark) ;;
lint) checkers=(shellcheck) ;;
check-series) packages+=(python3-sphinx python3-yaml) ;;
esac
packages+=("${checkers[@]}")
[ -n "${LLVM:-}" ] || packages+=(clang-19 libclang-19-dev lld-19 llvm-19)
[ -n "${RUST_BIN:-}" ] || packages+=(cargo-web rust-web-clippy rust-web-src rustc-web rustfmt-web)

# A rustup toolchain earlier on PATH may lack the library's source.
export RUST_BIN=${RUST_BIN:-/usr/bin} LLVM=${LLVM:--19}
case $LLVM in
*/) export CLANG=${LLVM}clang ;;
-*) export CLANG=clang$LLVM ;;
*) export CLANG=clang ;;
esac
export PATH=$RUST_BIN:$PATH:/usr/sbin
unset MAKEFLAGS MFLAGS MAKELEVEL
# These would aim Kbuild at the user's own build, which it might then clean or overwrite.
unset ARCH CROSS_COMPILE "${!INSTALL_@}" "${!KBUILD_@}" "${!KCONFIG_@}"
# Under `git rebase -x` or a hook, these would aim our git commands at the user's repository.
for name in "${!GIT_@}"; do
	[[ $name =~ ^GIT_(AUTHOR|COMMITTER|CONFIG)_ ]] || unset "$name"
done

install_packages() {
	local package missing=() root=()

	for package in "${packages[@]}"; do
		dpkg-query -Wf '${db:Status-Status}\n' "$package" 2>/dev/null |
			grep -qx installed || missing+=("$package")
	done
	[ ${#missing[@]} != 0 ] || return 0
	[ "$(id -u)" = 0 ] || root=(sudo)
	echo "* Installing with ${root[*]:+sudo }apt-get (a minute or two): ${missing[*]}"
	"${root[@]}" apt-get -qq update &&
		"${root[@]}" env DEBIAN_FRONTEND=noninteractive \
			apt-get -qq install --no-remove --no-install-recommends "${missing[@]}" &&
		return
	echo "Those packages are still missing. Once root has installed them, nothing needs sudo."
	echo "If apt would have to remove your rustc, cargo or rustup, keep it and give" \
		"RUST_BIN=, the bin directory of Rust 1.85 or later, with rust-src."
	exit 1
}

list_missing() {
	local tool

	for tool in bc bison ccache depmod flex gcc git lz4 perl python3 rsync setpriv \
		"${checkers[@]}"; do
		command -v "$tool" >/dev/null || echo "  $tool: install it"
	done
	command -v "$CLANG" >/dev/null ||
		echo "  $CLANG: LLVM= names LLVM 17 or later, as for the kernel (1, -20 or dir/)"
	[ -x "$RUST_BIN/cargo" ] ||
		echo "  $RUST_BIN/cargo: RUST_BIN= is the bin directory of Rust 1.85 or later, with rust-src"
	[ -n "${DEBIAN_MIRROR:-}" ] && command -v apt-get >/dev/null && return
	[ -n "${KERNEL_SRC:-}" ] || echo "  Linux 7.3: KERNEL_SRC= is its source directory"
	[ -n "${QEMU:-}" ] || echo "  QEMU 10.1 or later: QEMU= is its qemu-system-x86_64"
	[ -n "${GUEST_ROOT:-}" ] ||
		echo "  guest tools: GUEST_ROOT= is a root with a static busybox, iproute2 7.1 and rdma-core 65"
}

if grep -qsx ID=debian /etc/os-release; then
	install_packages >&2
else
	absent=$(list_missing)
	if [ -n "$absent" ]; then
		printf 'Only Debian is set up automatically. Missing here:\n%s\n' "$absent" >&2
		exit 1
	fi
fi

export CARGO_TARGET_DIR=$PWD/build/cargo
[ -x "$CARGO_TARGET_DIR/debug/harness" ] || echo "* Building the harness (a minute)" >&2
cargo build --quiet --locked --package harness
exec "$CARGO_TARGET_DIR/debug/harness" "$@"
