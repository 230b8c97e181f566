# shellcheck shell=bash
# What run, check and .ci/run share: installing what is missing, and building.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

build_packages=(gcc make autoconf automake libtool pkg-config libc6-dev libhwloc-dev libnuma-dev
  libucx-dev librandom123-dev libzip-dev zlib1g-dev libjansson-dev libhdf5-dev dataset-fashion-mnist)

say() {
  echo "shmds: $*" >&2
}

is_installed() {
  dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null | grep -qx installed
}

# need_packages PACKAGE...: installs those that are missing, beside the build's own.
need_packages() {
  local package index missing=() as_root=()
  if ! command -v dpkg-query >/dev/null; then
    say "this is not Debian or Ubuntu; make sure of the equivalents of: ${build_packages[*]} $*"
    return
  fi
  for package in "${build_packages[@]}" "$@"; do
    is_installed "$package" || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  if [ "$(id -u)" -ne 0 ]; then
    if ! command -v sudo >/dev/null; then
      say "packages are missing, and so is sudo; as root, run: apt-get install ${missing[*]}"
      exit 1
    fi
    as_root=(sudo)
  fi
  say "installing${as_root:+ with sudo}: ${missing[*]}"
  "${as_root[@]}" apt-get -qq update
  for index in "${!missing[@]}"; do
    if [[ ${missing[index]} == python3-* ]] && ! apt-cache show "${missing[index]}" &>/dev/null; then
      say "this release has no ${missing[index]}; the tests that need it will be skipped"
      unset 'missing[index]'
    fi
  done
  quietly "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get -y -o DPkg::Lock::Timeout=300 install --no-install-recommends "${missing[@]}"
}

# need_conda NAME SPEC...: makes _tools/NAME from conda-forge. Fails if micromamba is missing.
need_conda() {
  local prefix=$root/_tools/$1
  shift
  [ "$(cat "$prefix/.specs" 2>/dev/null)" != "$*" ] || return 0
  command -v micromamba >/dev/null || return 1
  say "installing from conda-forge into $prefix: $*"
  rm -rf "$prefix"
  quietly micromamba create -y -p "$prefix" --override-channels -c conda-forge "$@"
  echo "$*" >"$prefix/.specs"
}

# quietly COMMAND...: shows its output only if it fails, and then exits.
quietly() {
  local output
  output=$("$@" 2>&1) && return
  tail -n 100 <<<"$output" >&2
  say "failed: $*"
  exit 1
}

# build FOLDER [CONFIGURE_ARGUMENT...]: configures unless it has been done so, and makes.
build() {
  local folder=$root/$1
  shift
  [ -x "$root/configure" ] || quietly autoreconf --install "$root"
  mkdir -p "$folder"
  if [ ! -e "$folder/Makefile" ] || [ "$(cat "$folder/.arguments" 2>/dev/null)" != "$*" ]; then
    say "building in $folder; the first time takes a minute or two"
    quietly env -C "$folder" "$(realpath --relative-to="$folder" "$root")/configure" "$@"
    echo "$*" >"$folder/.arguments"
  fi
  quietly make -C "$folder" -j "$(nproc)"
}

# run_tests FOLDER [MAKE_ARGUMENT...]: `make check`, then the skips, the failures and a count.
run_tests() {
  local folder=$root/$1 status=0
  shift
  find "$folder" -name '*.trs' -delete
  make -C "$folder" -s -j "$(nproc)" check "$@" 2>&1 | grep --line-buffered -Ev '^ +(CC|CCLD|GEN) ' || status=$?
  "$root/scripts/count-tests" "$folder" && return "$status"
}
