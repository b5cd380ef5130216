# shellcheck shell=bash
# What the project's scripts share: where things are, installing Debian packages, and building.

root=$(cd -- "$(dirname -- "${BASH_SOURCE[0]}")/../.." && pwd)
build=$(realpath --canonicalize-missing -- "${RUDA_BUILD_DIR:-$root/build}")
jobs=${RUDA_JOBS:-$(nproc)}

build_packages=(catch2 cmake g++ libboost-context-dev libboost-dev libcli11-dev libdlpack-dev libfmt-dev
  libicu-dev libspdlog-dev libstb-dev libxxhash-dev libzstd-dev lld llvm-22-dev ninja-build nlohmann-json3-dev
  zlib1g-dev)

say() { printf '\n== %s\n' "$*" >&2; }

die() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
  exit 1
}

# Installs those of the named Debian packages that are missing. With none missing, it needs no privileges or network.
install_packages() {
  if ! command -v dpkg-query > /dev/null; then
    echo "This is not Debian, so nothing is installed. Needed here are the equivalents of: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query --show --showformat='${db:Status-Status} ' "$package" 2> /dev/null) =~ (^| )installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  if ((EUID != 0)); then
    command -v sudo > /dev/null || die "run this as root first: apt-get update && apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "Installing ${missing[*]}"
  "${as_root[@]}" apt-get update --quiet
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install --quiet --yes --no-install-recommends "${missing[@]}"
}

install_build_packages() { install_packages "${build_packages[@]}" "$@"; }

# Configures the build folder if that has not been done, or if there are options to pass to CMake.
# shellcheck disable=SC2120
configure() {
  if [[ ! -f $build/CMakeCache.txt ]]; then
    cmake -S "$root" -B "$build" -G Ninja "$@"
  elif (($#)) || [[ ! -f $build/compile_commands.json ]]; then
    cmake -S "$root" -B "$build" "$@"
  fi
}

build_targets() {
  configure
  cmake --build "$build" --parallel "$jobs" --target "$@"
}
