# shellcheck shell=bash
# Sourced by the scripts that build. It installs what is missing, says what that is, and defines `bazel`.
# With SPMDRUN_APT=off, as under pip, it only names the system packages that are missing.
# It writes only to standard error and never reads standard input, which belong to the program that is to be run.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
CACHE=~/.cache/spmdrun
BAZEL_VERSION=7.7.1
BUILD_PACKAGES=(g++ doctest-dev libcereal-dev libcli11-dev libdnnl-dev libfmt-dev libhwy-dev libicu-dev libmpich-dev
  libopenblas-pthread-dev libopenmpi-dev libutf8proc-dev libyaml-cpp-dev nlohmann-json3-dev)
DEBIAN_BAZEL_PACKAGES=(bazel-bootstrap bazel-platforms bazel-rules-java)

say() { echo "spmdrun set-up: $*" >&2; }

is_installed() { [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$1" 2>/dev/null) == installed* ]]; }

install_packages() {
  local package missing=() as_root=(env DEBIAN_FRONTEND=noninteractive)
  if ! command -v apt-get >/dev/null; then
    say "there is no apt here, so this assumes that you have the equivalents of: $*"
    return 0
  fi
  for package; do is_installed "$package" || missing+=("$package"); done
  ((${#missing[@]} > 0)) || return 0
  if [[ ${SPMDRUN_APT-} == off ]]; then
    say "packages are missing. As root, run: apt-get update && apt-get install ${missing[*]}"
    return 1
  fi
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      say "packages are missing, and there is no sudo. As root, run: apt-get update && apt-get install ${missing[*]}"
      return 1
    fi
    as_root=(sudo "${as_root[@]}")
  fi
  say "installing with apt: ${missing[*]}"
  "${as_root[@]}" apt-get update -qq </dev/null >&2 || say "apt-get update failed; trying the package lists that are here"
  "${as_root[@]}" apt-get install -qq --yes --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}" \
    </dev/null >&2
}

# install_from_conda PACKAGE FOLDER. Fails if there is no conda client, or it cannot get the package.
install_from_conda() {
  local client
  for client in micromamba mamba conda; do
    command -v "$client" >/dev/null || continue
    say "installing $1 from conda-forge into $2, with $client"
    mkdir -p "$CACHE"
    rm -rf "$2"
    "$client" create --yes --quiet --prefix "$2" --override-channels --channel conda-forge "$1" </dev/null >&2 && return 0
    rm -rf "$2"
  done
  return 1
}

# install_from_pypi FOLDER PACKAGE... Makes a virtual environment, unless FOLDER is one with just those packages.
install_from_pypi() {
  local folder=$1
  shift
  [[ $(cat "$folder/installed" 2>/dev/null) != "$*" ]] || return 0
  install_packages python3-venv ca-certificates
  say "installing $* with pip into $folder"
  python3 -m venv --clear "$folder"
  "$folder/bin/pip" install --quiet --disable-pip-version-check "$@" </dev/null >&2
  echo "$*" >"$folder/installed"
}

# The variable makes Bazelisk, which many have under the name of bazel, pick that version.
is_preferred_bazel() { [[ $(USE_BAZEL_VERSION=$BAZEL_VERSION "$1" --version 2>/dev/null) == "bazel $BAZEL_VERSION"* ]]; }

use_preferred_bazel() {
  local prefix
  prefix=$(dirname "$(dirname "$(readlink -f "$1")")")
  BAZEL=(env "USE_BAZEL_VERSION=$BAZEL_VERSION" "$1")
  # conda's has its own Java, which only an activated environment would find.
  if [[ -x $prefix/lib/jvm/bin/java ]]; then BAZEL+=("--server_javabase=$prefix/lib/jvm"); fi
}

# Bazel 4.2.3 knows nothing of Bzlmod, and would download its Java rules and coverage tools.
use_debian_bazel() {
  local options
  options=$CACHE/debian-$(cksum <<<"$ROOT" | cut -d' ' -f1).bazelrc
  install_packages "${DEBIAN_BAZEL_PACKAGES[@]}"
  mkdir -p "$CACHE"
  {
    grep -v bzlmod "$ROOT/.bazelrc"
    echo "build --override_repository=rules_java=/usr/share/bazel/rules/java"
    echo "build --override_repository='remote_coverage_tools=$ROOT/tools/build/remote_coverage_tools'"
  } >"$options"
  BAZEL=(/usr/bin/bazel-4 --noworkspace_rc "--bazelrc=$options")
}

choose_bazel() {
  local candidate cached=$CACHE/bazel/bin/bazel
  for candidate in "$(type -P bazel)" "$cached"; do
    if [[ -x $candidate ]] && is_preferred_bazel "$candidate"; then
      use_preferred_bazel "$candidate"
      return 0
    fi
  done
  if install_from_conda "bazel=$BAZEL_VERSION" "$CACHE/bazel" && is_preferred_bazel "$cached"; then
    use_preferred_bazel "$cached"
  elif command -v apt-get >/dev/null; then
    use_debian_bazel
  else
    say "put Bazel $BAZEL_VERSION, or a conda client, on the PATH"
    return 1
  fi
}

set_up() {
  install_packages "${BUILD_PACKAGES[@]}"
  choose_bazel
}

bazel() { (cd "$ROOT" && "${BAZEL[@]}" "$@" </dev/null); }
